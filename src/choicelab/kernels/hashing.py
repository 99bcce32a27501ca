"""Random numbers as a function of a key, so that they need no state and no order."""

import numpy as np

from choicelab.kernels.compile import inlined

STEP = np.uint64(0x9E3779B97F4A7C15)


@inlined
def mix(key: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64: a bijection in which every bit of the key affects every bit of the result."""
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@inlined
def below(key: np.uint64, bound: int) -> np.int64:
    """A whole number from 0 to `bound - 1`."""
    return np.int64(((mix(key) >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32))


@inlined
def uniform(key: np.uint64) -> float:
    """A number strictly between 0 and 1."""
    return np.uint64(mix(key) >> np.uint64(12) | np.uint64(0x3FF0000000000000)).view(np.float64) - (1 - 2.0**-53)
