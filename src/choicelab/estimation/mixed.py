"""The simulated likelihood of a mixed logit, a person at a time.

Only differences from the chosen alternative matter, so each person is a small matrix: a row for each rejected
alternative, with its random coefficients' data and, last, its fixed utility. Draws run along the innermost axis in
blocks that stay in the cache. Nothing of size choices x draws is ever held.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from choicelab.arrays import Floats, Integers, Singles
from choicelab.data.design import Design
from choicelab.estimation.draws import fingerprints
from choicelab.estimation.likelihood import Evaluation, Likelihood, Panel
from choicelab.estimation.mixing import Mixing
from choicelab.kernels.compile import inlined, kernel, lean
from choicelab.kernels.elementary import exp
from choicelab.kernels.products import aligned, multiply
from choicelab.kernels.softmax import fill_softmax
from choicelab.parallel import thread_map

_BLOCK = 128
_STRIDE = _BLOCK + 16
_WIDEST_GAP = np.float32(80)  # e^80 for each of 2,000 alternatives still fits a float32
_FLOOR, _NO_FLOOR = -40.0, -np.inf  # odds below e^-40 would become denormal numbers, which are slow
_WORK = 1_000_000  # utilities that are worth a thread of their own


class Rejected(NamedTuple):
    """The rejected alternatives of all choices, person by person.

    `people` and `choices` hold where each person's choices and each choice's rows start. `cells` and `chosen_cells`
    point into a flattened (alternatives, choices) array. `order` lists the people as they are dealt their draws.
    """

    data: Singles
    cells: Integers
    chosen_cells: Integers
    choices: Integers
    people: Integers
    order: Integers
    longest: int  # the most rows of one person

    @classmethod
    def of(cls, design: Design, chosen: Integers, panel: Panel, columns: Integers) -> Rejected:
        count = len(chosen)
        sequence = np.argsort(panel.person, kind="stable")
        rejected = design.available[sequence]
        rejected[np.arange(count), chosen[sequence]] = False
        places, alternatives = np.nonzero(rejected)
        cells, chosen_cells = alternatives * count + sequence[places], chosen[sequence] * count + sequence
        data = np.zeros((len(cells), len(columns)), np.float32)
        for row, column in enumerate(columns):
            dense = design.dense(column[None]).ravel() / design.sizes[column]
            data[:, row] = dense[cells] - dense[chosen_cells][places]
        choices = np.append(0, np.cumsum(rejected.sum(axis=1)))
        people = np.append(0, np.cumsum(np.bincount(panel.person)))
        order = np.argsort(np.bincount(panel.person, fingerprints(design, chosen)), kind="stable")
        return cls(data, cells, chosen_cells, choices, people, order, int(np.diff(choices[people]).max()))

    def workspace(self, links: int) -> tuple[np.ndarray, ...]:
        longest, width = self.longest, self.data.shape[1] + 1
        singles = [aligned(*shape) for shape in ((longest, _STRIDE), (width, _STRIDE), (longest, width))]
        return *singles, *aligned(2, _BLOCK), np.empty(_BLOCK, np.int32), np.empty(longest + links)


class MixedLikelihood(Likelihood):
    """`draws` is (sets, dimensions, draws). Utilities are float32, and all that is summed over people float64."""

    precision = 2e-7

    def __init__(self, design: Design, rejected: Rejected, panel: Panel, mixing: Mixing, draws: Floats) -> None:
        self.design, self.rejected, self.panel, self.mixing = design, rejected, panel, mixing
        self.count = draws.shape[2]
        self.draws = np.zeros((*draws.shape[:2], -(-self.count // _BLOCK) * _BLOCK), np.float32)
        self.draws[:, :, : self.count] = draws
        parts = int(np.clip(len(rejected.cells) * self.count // _WORK, 1, 8))
        self._shares = np.array_split(np.arange(len(draws)), parts)

    def terms(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """Each person's log-likelihood, and its derivatives by the utilities and by the random part of theta."""
        mixing, people = self.mixing, len(self.panel.first)
        utilities = self.design.utilities(mixing.fixed_part(theta))
        sizes = self.design.sizes[mixing.columns].astype(np.float32)
        values, slopes, scores = np.empty(people), np.zeros(utilities.shape), np.zeros((people, len(theta)))

        def part(sets: Integers) -> None:
            rows, links, derivatives = mixing.derivatives(theta, self.draws[sets[0] : sets[-1] + 1])
            tastes = aligned(len(sets), len(sizes) + 1 + len(links), rows.shape[2])
            tastes[:, len(sizes)] = 1
            np.multiply(rows, sizes[:, None], out=tastes[:, : len(sizes)])
            for link, derivative in enumerate(derivatives):
                np.multiply(derivative, sizes[links[link, 1]], out=tastes[:, len(sizes) + 1 + link])
            deal, work = (links, sets[0], len(self.draws), self.count), self.rejected.workspace(len(links))
            _add_people(self.rejected, utilities.ravel(), work, tastes, deal, (values, slopes.ravel(), scores))

        thread_map(part, self._shares)
        return values, slopes, scores

    def _weighted(self, theta: Floats) -> tuple[float, Floats, Floats]:
        values, slopes, scores = self.terms(theta)
        weights = self.panel.weights
        return float((values * weights).sum()), slopes * weights[self.panel.person], scores.T * weights

    def evaluate(self, theta: Floats) -> Evaluation:
        value, slopes, scores = self._weighted(theta)
        fixed = self.design.gradient(slopes)
        fixed[self.mixing.columns] = 0
        return Evaluation(value, scores.sum(axis=1) + np.append(fixed, np.zeros(len(self.mixing.loadings))))

    def scores(self, theta: Floats) -> Iterator[tuple[Integers, Floats]]:
        _, slopes, scores = self._weighted(theta)
        fixed = self.panel.sums(self.design.scores(slopes))
        fixed[self.mixing.columns] = 0
        scores[: len(fixed)] += fixed
        yield self.panel.first, scores


@lean
def _add_people(rejected: Rejected, utilities: Floats, work: tuple, tastes: Singles, deal: tuple, out: tuple) -> None:
    """For the people who use these sets of draws. `tastes` holds coefficients, a row of ones, then derivatives."""
    (links, first_set, sets, draws), (values, slopes, scores) = deal, out
    width, (odds, pulls, matrix, weight, scratch, powers, sums) = rejected.data.shape[1] + 1, work
    for own_set in range(len(tastes)):
        for person in rejected.order[first_set + own_set :: sets]:
            choices = rejected.choices[rejected.people[person] : rejected.people[person + 1] + 1]
            chosen_cells = rejected.chosen_cells[rejected.people[person] :]
            data, cells = matrix[: choices[-1] - choices[0]], rejected.cells[choices[0] : choices[-1]]
            for choice in range(len(choices) - 1):
                for row in range(choices[choice] - choices[0], choices[choice + 1] - choices[0]):
                    for column in range(width - 1):
                        data[row, column] = rejected.data[choices[0] + row, column]
                    data[row, width - 1] = utilities[cells[row]] - utilities[chosen_cells[choice]]
            # The sums over draws are kept relative to 2^-least, the largest likelihood of any draw so far.
            total, least = 0.0, 1 << 30
            for place in range(len(data) + len(links)):
                sums[place] = 0.0
            for start in range(0, draws, _BLOCK):
                block, count = tastes[own_set, :, start:], min(_BLOCK, draws - start)
                length = (count + 31) // 32 * 32
                multiply(data, block, odds, _FLOOR, length)
                _normalise(odds, choices, length, weight, powers, scratch)
                lowest = least
                for draw in range(count):
                    lowest = min(lowest, powers[draw])
                shrink = 0.5 ** min(least - lowest, 2000) if lowest < least else 1.0
                least, part = lowest, np.float32(0)
                for draw in range(length):
                    halving = np.int32((127 - min(np.int32(powers[draw] - least), np.int32(40))) << 23).view(np.float32)
                    weight[draw] = halving / weight[draw] if draw < count else np.float32(0)
                    part += weight[draw]
                total = total * shrink + np.float64(part)
                for row in range(len(data)):
                    part, share = np.float32(0), odds[row]
                    for draw in range(length):
                        part += share[draw] * weight[draw]
                    sums[row] = sums[row] * shrink + part
                multiply(data.T[: width - 1], odds, pulls, _NO_FLOOR, length)
                for link in range(len(links)):
                    part, pull, derivative = np.float32(0), pulls[links[link, 1]], tastes[own_set, width + link, start:]
                    for draw in range(length):
                        part += pull[draw] * derivative[draw] * weight[draw]
                    sums[len(data) + link] = sums[len(data) + link] * shrink + part
            values[person] = np.log(total / draws) - least * np.log(2.0)
            for choice in range(len(choices) - 1):
                for row in range(choices[choice] - choices[0], choices[choice + 1] - choices[0]):
                    slopes[cells[row]] = -sums[row] / total
                    slopes[chosen_cells[choice]] += sums[row] / total
            for link in range(len(links)):
                scores[person, links[link, 0]] -= sums[len(data) + link] / total


@inlined
def _normalise(
    odds: Singles, choices: Integers, length: int, product: Singles, powers: np.ndarray, total: Singles
) -> None:
    """Turn utilities into probabilities, and leave one over the person's likelihood as `product * 2^powers`.

    Moving the exponent out after each choice keeps a long panel from overflowing, with no logarithm.
    """
    for draw in range(length):
        product[draw], powers[draw] = 1, 0
    for choice in range(len(choices) - 1):
        rows = range(choices[choice] - choices[0], choices[choice + 1] - choices[0])
        for draw in range(length):
            total[draw] = 1
        for row in rows:
            line = odds[row]
            for draw in range(length):
                line[draw] = exp(_WIDEST_GAP if line[draw] > _WIDEST_GAP else line[draw])
                total[draw] += line[draw]
        for draw in range(length):
            bits = np.float32(product[draw] * total[draw]).view(np.int32)
            powers[draw] += np.int32((bits >> 23) - 127)
            product[draw] = np.int32((bits & 0x7FFFFF) | 0x3F800000).view(np.float32)
            total[draw] = np.float32(1) / total[draw]
        for row in rows:
            line = odds[row]
            for draw in range(length):
                line[draw] *= total[draw]


def mean_probabilities(utilities: Floats, data: Floats, coefficients: Floats) -> Floats:
    """Logit probabilities averaged over draws, from `data` (rows, alternatives, choices) and (rows, draws)."""
    means: Floats = np.empty(utilities.shape)
    step = max(_WORK // coefficients.shape[1] // len(utilities), 1)
    coefficients = np.ascontiguousarray(coefficients)
    thread_map(
        lambda start: _average(utilities, data, coefficients, start, step, means), range(0, means.shape[1], step)
    )
    return means


@kernel
def _average(fixed: Floats, data: Floats, coefficients: Floats, start: int, count: int, means: Floats) -> None:
    draws = coefficients.shape[1]
    utilities, probabilities, logsums = np.empty((len(fixed), draws)), np.empty((len(fixed), draws)), np.empty(draws)
    for choice in range(start, min(start + count, fixed.shape[1])):
        for alternative in range(len(fixed)):
            utility = utilities[alternative]
            for draw in range(draws):
                utility[draw] = fixed[alternative, choice]
            for row in range(len(data)):
                value, coefficient = data[row, alternative, choice], coefficients[row]
                for draw in range(draws if value else 0):
                    utility[draw] += value * coefficient[draw]
        fill_softmax(utilities, draws, probabilities, logsums)
        for alternative in range(len(fixed)):
            total, probability = 0.0, probabilities[alternative]
            for draw in range(draws):
                total += probability[draw]
            means[alternative, choice] = total / draws
