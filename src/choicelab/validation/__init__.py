"""Held-out scores, and the verdict drawn from them."""
