"""Fit discrete choice models and classifiers, learn which one to trust, and simulate with it."""

from lazy_loader import attach_stub

from choicelab import forking  # noqa: F401 (it must learn which process imported the package)

__version__ = "0.1.0"

# The names are in __init__.pyi. Each is imported when it is first used, so that the command line starts quickly.
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
