"""What missing variables and rare alternatives do to each model. One engine serves `stress` and `replicate`."""
