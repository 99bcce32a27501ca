"""Discrete choice models. Our side always builds the design and computes Hessian-based errors."""

import contextlib
import os
import tempfile
from functools import partial

from benchmarks import tables
from benchmarks.harness import add


def example(name, from_frame=False):
    import choicelab as cl

    study = cl.Study.read("example:swissmetro")
    if from_frame:
        frame, settings = tables.swissmetro(), dict(study.schema)
        return lambda: study.models[name].fit(cl.Choices(frame, **settings)).log_likelihood
    choices = study.choices()
    return lambda: study.models[name].fit(choices).log_likelihood


def ours(make, random=0, draws=1000):
    import choicelab as cl

    arrays = make()
    model = cl.Logit(arrays.utility(), random={f"b_{name}": "normal" for name in arrays.names[:random]}, draws=draws)
    return lambda: model.fit(arrays.choices()).log_likelihood


def xlogit(make, random=(), **options):
    import numpy as np
    from xlogit import MixedLogit, MultinomialLogit

    arrays = make()
    arguments = arrays.long() | options
    if random:
        names = arrays.names[:random] if isinstance(random, int) else random
        arguments["randvars"] = dict.fromkeys(names, "n")
        if arrays.person is not None:
            arguments["panels"] = np.repeat(arrays.person, arrays.data.shape[2])
    del arrays

    def fit():
        model = MixedLogit() if random else MultinomialLogit()
        model.fit(**arguments, verbose=0)
        return model.loglikelihood

    return fit


def larch_nested():
    import larch as lx
    from larch import P, X

    data = lx.Dataset.construct.from_idco(
        tables.swissmetro().rename_axis(index="case"), alts={1: "TRAIN", 2: "SM", 3: "CAR"}
    )

    def fit():
        model = lx.Model(data, compute_engine="numba")
        model.availability_co_vars = {1: "TRAIN_AV * (SP != 0)", 2: "SM_AV", 3: "CAR_AV * (SP != 0)"}
        model.choice_co_code = "CHOICE"
        for code, mode in enumerate(("TRAIN", "SM", "CAR"), 1):
            cost = f"{mode}_CO / 100" + " * (GA == 0)" * (mode != "CAR")
            utility = P.b_time * X(f"{mode}_TT / 100") + P.b_cost * X(cost)
            model.utility_co[code] = utility if mode == "SM" else utility + P(f"asc_{mode}")
        model.graph.new_node(parameter="existing", children=[1, 3], name="existing")
        model.set_cap(15)
        result = model.maximize_loglike(method="SLSQP", quiet=True)
        model.calculate_parameter_covariance()
        return result.loglike

    return fit


def biogeme_latent():
    from biogeme.biogeme import BIOGEME
    from biogeme.database import Database
    from biogeme.expressions import Beta, PanelLikelihoodTrajectory, Variable, log
    from biogeme.models import logit

    frame = tables.swissmetro()
    os.chdir(tempfile.mkdtemp())

    def fit():
        data = Database("swissmetro", frame.copy())
        data.panel("ID")
        train, car, time, cost = (Beta(name, 0, None, None, 0) for name in ("train", "car", "time", "cost"))
        share, paying = Beta("share", 0.5, 0, 1, 0), Variable("GA") == 0
        modes = {1: ("TRAIN", train, paying), 2: ("SM", 0, paying), 3: ("CAR", car, 1)}
        available = {code: Variable(f"{mode}_AV") for code, (mode, _, _) in modes.items()}
        classes = []
        for b_time in (0, time):
            utilities = {
                code: constant + b_time * Variable(f"{mode}_TT") / 100 + cost * Variable(f"{mode}_CO") * pays / 100
                for code, (mode, constant, pays) in modes.items()
            }
            classes.append(PanelLikelihoodTrajectory(logit(utilities, available, Variable("CHOICE"))))
        quiet = {"generate_html": False, "generate_yaml": False, "save_iterations": False}
        model = BIOGEME(data, log(share * classes[0] + (1 - share) * classes[1]), **quiet)
        model.model_name = "latent"
        with contextlib.redirect_stdout(None):
            return model.estimate().final_log_likelihood

    return fit


def binary(kind, rows, features, peer):
    matrix, labels = tables.classification(rows, features, 2, total=100)
    if not peer:
        import choicelab as cl

        choices = tables.as_choices(matrix, labels)
        return lambda: getattr(cl, kind)().fit(choices).log_likelihood
    import statsmodels.api as sm

    return lambda: getattr(sm, kind)(labels, sm.add_constant(matrix)).fit(disp=0, cov_type="HC0").llf


NO_ERRORS = {"label": "no Hessian"}
SWISSMETRO = partial(xlogit, tables.swissmetro_arrays)
add("logit-swissmetro", "Swissmetro logit", partial(example, "logit"), SWISSMETRO, "xlogit")
add(
    "logit-from-frame",
    "The same, with reading and checking a pandas frame",
    partial(example, "logit", True),
    SWISSMETRO,
    "xlogit",
)
for name, job, shape in [
    ("logit-million", "Logit, 1M choices x 5 alternatives x 20 variables", (1_000_000, 1, 5, 20)),
    ("logit-alternatives", "Logit, 20,000 choices x 200 alternatives x 6 variables", (20_000, 1, 200, 6)),
]:
    make = partial(tables.simulated, *shape)
    add(name, job, partial(ours, make), partial(xlogit, make, skip_std_errs=True), "xlogit", label="no Hessian")
for kind in ("Logit", "Probit"):
    sides = (partial(binary, kind, 50_000, 100, peer) for peer in (False, True))
    add(f"{kind.lower()}-binary", f"Binary {kind.lower()}, 50,000 rows x 100 variables", *sides, "statsmodels")
add("nested", "Swissmetro nested logit", partial(example, "nested"), larch_nested, "larch")
add(
    "latent", "Swissmetro panel latent class; ours from 8 starts", partial(example, "latent"), biogeme_latent, "biogeme"
)
add(
    "mixed-swissmetro",
    "Swissmetro panel mixed logit, 1,000 draws",
    partial(example, "mixed"),
    partial(SWISSMETRO, ["time"], n_draws=1000, optim_method="L-BFGS-B"),
    "xlogit",
    label="L-BFGS-B",
)
for name, job, make, random, draws in [
    ("electricity", "Electricity panel mixed logit, 600 draws", tables.electricity, 6, 600),
    (
        "long-panel",
        "Mixed logit, 200 people x 100 choices, 300 draws",
        partial(tables.simulated, 200, 100, 3, 5, 3),
        3,
        300,
    ),
    (
        "alternatives",
        "Mixed logit, 2,000 choices x 50 alternatives, 300 draws",
        partial(tables.simulated, 400, 5, 50, 5, 3),
        3,
        300,
    ),
    (
        "people",
        "Mixed logit, 50,000 people x 2 choices, 100 draws",
        partial(tables.simulated, 50_000, 2, 3, 5, 2),
        2,
        100,
    ),
]:
    peer = partial(xlogit, make, random, n_draws=draws, skip_std_errs=True)
    add(f"mixed-{name}", job, partial(ours, make, random, draws), peer, "xlogit", **NO_ERRORS)


def without_a_peer(kind, shape, **options):
    import choicelab as cl

    arrays = tables.simulated(*shape)
    return lambda: getattr(cl, kind)(arrays.utility(), **options).fit(arrays.choices()).log_likelihood


NESTS = {f"nest{k}": list(range(10 * k, 10 * k + 10)) for k in range(10)}
for name, job, kind, shape, options in [
    (
        "nested-alternatives",
        "Nested logit, 20,000 choices x 100 alternatives",
        "Logit",
        (20_000, 1, 100, 5),
        {"nests": NESTS},
    ),
    ("latent-long-panel", "Two latent classes, 500 people x 200 choices", "LatentClass", (500, 200, 4, 8, 4), {}),
    ("probit-alternatives", "Probit, 5,000 choices x 6 alternatives", "Probit", (5000, 1, 6, 5), {}),
]:
    add(name, job, partial(without_a_peer, kind, shape, **options))
