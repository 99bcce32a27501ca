"""From files and frames to checked arrays, and from those to what each model sees."""
