"""Compiled building blocks that several hot loops share."""
