"""The kinds of model: one frozen recipe and one frozen fit each."""
