"""The page of each kind of result."""
