"""A first study file for a table, with every guess marked."""
