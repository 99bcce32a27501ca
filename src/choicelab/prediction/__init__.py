"""The one way from a table to a fit's utilities: conform it, apply a scenario, and check it against the contract."""
