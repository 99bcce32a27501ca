"""The whole replication, beside a scikit-learn and statsmodels loop on a random sample of the same grid.

Run `python -m benchmarks.replication FOLDER [CELLS]`. The folder must be new, or the run would resume.
"""

import resource
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from joblib import Parallel, delayed

from benchmarks.cases.commands import CHOICELAB
from choicelab.parallel import CORES
from choicelab.sweeps import conditions, replication
from choicelab.sweeps.synthetic import Recipe

KEYS = ["share", "discrete", "variables", "repeat"]


def arrays(sources, share, discrete, variables, repeat):
    """The very rows and variables that the replication used for one task."""
    source = sources[share, discrete]
    names = conditions.shown(source.variables, conditions.Condition(variables), repeat, 0)
    parts = source.splits.pairs[repeat % len(source.splits.pairs)]
    return [
        array
        for part in parts
        for array in (np.column_stack([part.column(name).values for name in names]), part.chosen)
    ]


def by_hand(seed, matrix, labels, new, truth):
    import statsmodels.api as sm
    from sklearn import metrics
    from sklearn.neural_network import MLPClassifier

    warnings.simplefilter("ignore")
    found = {
        "logit": sm.MNLogit(labels, sm.add_constant(matrix)).fit(disp=0).predict(sm.add_constant(new)),
        "plain_network": MLPClassifier((15, 5), random_state=seed).fit(matrix, labels).predict_proba(new),
    }
    return {
        model: {
            "accuracy": np.mean(own.argmax(axis=1) == truth),
            "f1": metrics.f1_score(truth, own.argmax(axis=1)),
            "cross_entropy": metrics.log_loss(truth, own),
        }
        for model, own in found.items()
    }


def main(folder, cells=120):
    if folder.exists():
        raise SystemExit(f"{folder} exists")
    started = time.perf_counter()
    subprocess.run([CHOICELAB, "replicate", "--out", folder], check=True)
    ours, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    runs = pl.read_csv(folder / "runs.csv")
    tasks = runs.filter(model="logit").select(KEYS)
    sample = tasks.sample(cells, seed=0)
    sources = replication._sources(Recipe(), tasks["share"].unique().to_list(), replication.paper_models())
    data = [arrays(sources, *task) for task in sample.rows()]
    with Parallel(CORES) as pool:
        pool(delayed(by_hand)(0, *(array[:400] for array in data[0])) for _ in range(2 * CORES))  # starts the workers
        started = time.perf_counter()
        results = pool(delayed(by_hand)(seed, *own) for seed, own in enumerate(data))
        loop = (time.perf_counter() - started) * len(tasks) / cells
    print(f"\nchoicelab: {ours:.0f} s, {peak:.0f} MB. The loop: {loop:.0f} s. Ratio: {loop / ours:.1f}\n")
    print("| Model | Score | choicelab | The loop | Difference and its standard error |")
    print("| --- | --- | --: | --: | --: |")
    for model, scores in results[0].items():
        own = sample.join(runs.filter(model=model), on=KEYS, maintain_order="left")
        for score in scores:
            a, b = own[score].to_numpy(), np.array([result[model][score] for result in results])
            difference = f"{(a - b).mean():+.4f} ± {(a - b).std(ddof=1) / cells**0.5:.4f}"
            print(f"| `{model}` | {score} | {a.mean():.4f} | {b.mean():.4f} | {difference} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
