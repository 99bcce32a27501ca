"""Likelihoods, optimisers and training loops. They work on arrays and know nothing of tables."""
