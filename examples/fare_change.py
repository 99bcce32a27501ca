"""A small agent-based model: travellers choose a mode each week, and from week 5 the train fare is halved.

The road slows down when it was busy the week before, so the fare also reaches those who never take the train. Each
agent's random errors depend only on its id and the week, so the runs with and without the change differ by the change
alone.
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import choicelab as cl

AGENTS = 5_000
FARES = [1.0] * 4 + [0.5] * 4  # for each week, as a share of today's
ROAD_CAPACITY = 0.3  # as a share of the agents


def make_agents() -> dict[str, np.ndarray]:
    """Minutes and francs for each agent's journey, in the columns of the survey that the model was fitted to."""
    generator = np.random.default_rng(0)
    kilometres, yes = generator.uniform(60, 250, AGENTS), np.ones(AGENTS)
    return {
        "agent": np.arange(AGENTS),
        "GA": generator.random(AGENTS) < 0.1,  # holds a season ticket
        "SP": yes,
        "TRAIN_AV": yes,
        "TRAIN_TT": 30 + 0.8 * kilometres,
        "TRAIN_CO": 0.5 * kilometres,
        "SM_AV": yes,
        "SM_TT": 20 + 0.4 * kilometres,
        "SM_CO": 0.65 * kilometres,
        "CAR_AV": generator.random(AGENTS) < 0.8,
        "CAR_TT": 0.8 * kilometres,
        "CAR_CO": 0.5 * kilometres,
    }


def run(simulator: cl.Simulator, fares: list[float]) -> pl.DataFrame:
    agents, delay, weeks = make_agents(), 1.0, []
    for week, fare in enumerate(fares, 1):
        now = agents | {"TRAIN_CO": fare * agents["TRAIN_CO"], "CAR_TT": delay * agents["CAR_TT"]}
        modes = simulator.draw(now, agent="agent", key=week)
        shares = {mode: float(np.mean(modes == mode)) for mode in simulator.fit.alternatives}
        weeks.append({"week": week, "fare": fare, **shares})
        delay = 1 + 0.15 * (shares["car"] / ROAD_CAPACITY) ** 4
    return pl.DataFrame(weeks)


def main() -> pl.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        # The same as: choicelab fit example:swissmetro --model logit --save mode.choicelab
        study, saved = cl.Study.read("example:swissmetro"), Path(folder) / "mode.choicelab"
        study.models["logit"].fit(study.choices()).save(saved)
        simulator = cl.Simulator(cl.load(saved), seed=1)
    unchanged = run(simulator, [1.0] * len(FARES))
    weeks = run(simulator, FARES).with_columns(train_unchanged=unchanged["train"])
    print(weeks)
    return weeks


if __name__ == "__main__":
    main()
