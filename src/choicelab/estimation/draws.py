"""Quasi-random draws for simulated likelihoods."""

import numpy as np

from choicelab.arrays import Floats, Integers
from choicelab.data.design import Design

# People share this many independent sets of draws, so memory does not grow with their number. Sharing costs no
# accuracy: averaged over people, the integrand is flat, so the errors of those in one set do not add up.
SETS = 32


def uniform_draws(dimensions: int, count: int, seed: int, sets: int = SETS) -> Floats:
    """(sets, dimensions, count): Sobol points, with a random digital shift for each set.

    The first half, quarter and so on of the draws are evenly spread too.
    """
    from scipy.stats import qmc

    points = qmc.Sobol(max(dimensions, 1), seed=np.random.default_rng(seed)).random_base2((count - 1).bit_length())
    digits = (points[:count, :dimensions].T * 2**30).astype(np.int64)
    shifts = np.random.default_rng([seed, 1]).integers(2**30, size=(sets, dimensions, 1))
    return ((digits ^ shifts) + 0.5) / 2**30


def fingerprints(design: Design, chosen: Integers) -> Floats:
    """A number for each choice that depends on its data alone, and not on their units.

    Draws are dealt in this order, so that the order of the table does not matter.
    """
    irregular = np.log(np.arange(len(design.names) + design.available.shape[1]) + 2.5)
    utilities = np.nan_to_num(design.utilities(1 / design.sizes / irregular[: len(design.names)]), neginf=-np.e)
    return (np.sqrt(irregular[len(design.names) :, None]) * utilities).sum(axis=0) + np.sqrt(chosen + 0.5)


def deviations_and_correlations(factor: Floats) -> tuple[Floats, Floats]:
    """From a Cholesky factor: the standard deviations, and the correlations below the diagonal, row by row."""
    deviations = np.sqrt((factor**2).sum(axis=1))
    unit = factor / np.where(deviations > 0, deviations, 1)[:, None]
    return deviations, (unit @ unit.T)[np.tril_indices(len(factor), -1)]
