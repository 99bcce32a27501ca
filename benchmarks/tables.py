"""The data of the benchmarks, as NumPy arrays and pandas frames that any peer can take."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parent.parent / "src" / "choicelab" / "examples"


def outside(name: str) -> Path:
    """A public data set that may not be shipped, from the folder in CHOICELAB_DATA."""
    if "CHOICELAB_DATA" not in os.environ:
        raise SystemExit(f"set CHOICELAB_DATA to a folder that holds {name}")
    return Path(os.environ["CHOICELAB_DATA"]) / name


def swissmetro():
    import pandas as pd

    frame = pd.read_csv(EXAMPLES / "swissmetro.dat", sep="\t")
    return frame[frame.PURPOSE.isin([1, 3]) & (frame.CHOICE != 0)].reset_index(drop=True)


@dataclass(frozen=True)
class Arrays:
    """`data` is (variables, choices, alternatives)."""

    data: np.ndarray
    names: list[str]
    chosen: np.ndarray
    person: np.ndarray | None = None
    available: np.ndarray | None = None

    def choices(self):
        """From a wide table whose columns are views of the data."""
        import choicelab as cl

        count = self.data.shape[2]
        table = {f"{name}_{j}": self.data[k, :, j] for k, name in enumerate(self.names) for j in range(count)}
        table |= {"choice": self.chosen} | ({} if self.person is None else {"id": self.person})
        variables = {name: f"{name}_{{alt}}" for name in self.names}
        return cl.Choices(table, choice="choice", person=() if self.person is None else "id", variables=variables)

    def utility(self) -> str:
        return " + ".join(f"b_{name} * {name}" for name in self.names)

    def long(self) -> dict:
        """The arguments of xlogit's fit."""
        _, count, alternatives = self.data.shape
        arguments = {
            "X": np.ascontiguousarray(self.data.reshape(len(self.names), -1).T),
            "y": (self.chosen[:, None] == np.arange(alternatives)).ravel().astype(int),
            "varnames": self.names,
            "alts": np.tile(np.arange(alternatives), count),
            "ids": np.repeat(np.arange(count), alternatives),
        }
        return arguments | ({} if self.available is None else {"avail": self.available.ravel()})


def swissmetro_arrays() -> Arrays:
    frame = swissmetro()
    paying = (frame.GA == 0).to_numpy()[:, None] | np.array([False, False, True])
    time, cost = (
        frame[[f"{mode}_{what}" for mode in ("TRAIN", "SM", "CAR")]].to_numpy() / 100 for what in ("TT", "CO")
    )
    constants = [np.broadcast_to(row, time.shape) for row in np.eye(3)[[0, 2]]]
    data, names = np.array([*constants, time, cost * paying]), ["asc_train", "asc_car", "time", "cost"]
    available = frame[["TRAIN_AV", "SM_AV", "CAR_AV"]].to_numpy()
    return Arrays(data, names, frame.CHOICE.to_numpy() - 1, frame.ID.to_numpy(), available)


def electricity() -> Arrays:
    table = np.genfromtxt(outside("electricity.csv"), delimiter=",", names=True)
    names = ["pf", "cl", "loc", "wk", "tod", "seas"]
    data = np.array([[table[f"{name}{j}"] for j in range(1, 5)] for name in names]).transpose(0, 2, 1)
    return Arrays(data, names, table["choice"].astype(int) - 1, table["id"].astype(int))


def simulated(people: int, each: int, alternatives: int, variables: int, random: int = 0) -> Arrays:
    """Choices from a logit whose first `random` coefficients differ between people."""
    generator, count = np.random.default_rng(1), people * each
    data = generator.normal(size=(variables, alternatives, count))
    utilities, person = generator.gumbel(size=(alternatives, count)), np.repeat(np.arange(people), each)
    for k, mean in enumerate(np.linspace(-1, 1, variables) * 2 / variables**0.5):
        utilities += data[k] * (mean + (0.7 * generator.normal(size=people)[person] if k < random else 0))
    names = [f"x{k}" for k in range(variables)]
    return Arrays(data.transpose(0, 2, 1), names, utilities.argmax(axis=0), person if each > 1 else None)


def classification(rows: int, features: int, classes: int, total: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The first `features` of `total` informative ones, standardised."""
    from sklearn.datasets import make_classification

    total = total or features
    options = {"n_informative": total, "n_redundant": 0, "n_clusters_per_class": 1, "random_state": 3}
    matrix, labels = make_classification(rows, total, n_classes=classes, **options)
    matrix = matrix[:, :features]
    return (matrix - matrix.mean(axis=0)) / matrix.std(axis=0), labels


def as_choices(matrix: np.ndarray, labels: np.ndarray):
    import choicelab as cl

    table = {f"x{k}": column for k, column in enumerate(np.ascontiguousarray(matrix.T))}
    return cl.Choices(table | {"choice": labels}, choice="choice", group=False, features=list(table))
