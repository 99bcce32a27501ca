"""How often the verdict names a winner, on grouped data where the truth is known.

Run `python -m benchmarks.verdict [RUNS]`.
"""

import logging
import sys

import numpy as np

import choicelab as cl


def survey(seed, groups, effects):
    """Six choices a group. Half of each variable's variance, and a taste for "yes", belong to the group."""
    generator, group = np.random.default_rng(seed), np.repeat(np.arange(groups), 6)
    values = (
        generator.normal(size=(len(effects), groups))[:, group] + generator.normal(size=(len(effects), len(group)))
    ) / 2**0.5
    utility = np.array(effects) @ values + generator.normal(size=groups)[group] + generator.logistic(size=len(group))
    table = {f"x{k}": column for k, column in enumerate(values)}
    return cl.Choices(
        table | {"id": group, "choice": np.where(utility > 0, "yes", "no")},
        choice="choice",
        group="id",
        features=list(table),
    )


def logit(*variables):
    return cl.Logit(" + ".join(["asc[yes]", *(f"b{k}[yes] * x{k}" for k in variables)]))


class Narrow(cl.Tree):
    """An unstable learner that sees only some variables."""

    only: tuple[int, ...]

    def train(self, choices, seed):
        return super().train(choices.hide(set(choices.features) - {f"x{k}" for k in self.only}), seed)


def tree(*variables):
    return Narrow(only=variables, depth=5, smoothing=8)


# name: (the true effects, the models). Those of the first four are equally good by symmetry.
SETTINGS = {
    "Two equal models, each with its own real variable": ([0.8, 0.8], [logit(0), logit(1)]),
    "Two equal models, each with its own five useless variables": (
        [1] + [0] * 10,
        [logit(*range(6)), logit(0, *range(6, 11))],
    ),
    "Two equal trees, each with its own variables": ([0.6] * 6, [tree(0, 1, 2), tree(3, 4, 5)]),
    "Five equal models": ([0.6] * 5, [logit(k) for k in range(5)]),
    "One model lacks a weak variable": ([1, 0.3], [logit(0, 1), logit(0)]),
    "One model lacks a moderate variable": ([1, 0.6], [logit(0, 1), logit(0)]),
}


def rates(name, groups, runs):
    """The shares of runs in which some model is called worse than the best, and in which the first wins alone."""
    effects, models = SETTINGS[name]
    named = {f"m{number}": model for number, model in enumerate(models)}
    ties = [cl.compare(survey(seed, groups, effects), named, seed=seed, jobs=1).verdict.tied for seed in range(runs)]
    return np.mean([len(tied) < len(models) for tied in ties]), np.mean([tied == ("m0",) for tied in ties])


if __name__ == "__main__":
    logging.getLogger("choicelab").disabled = True
    print("| Truth | 100 groups | 500 groups |", "| --- | --: | --: |", sep="\n")
    for name in SETTINGS:
        found = [
            rates(name, groups, int(sys.argv[1]) if sys.argv[1:] else 400)["equal" not in name] for groups in (100, 500)
        ]
        print(f"| {name} | {found[0]:.1%} | {found[1]:.1%} |", flush=True)
