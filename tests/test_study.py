import contextlib
import copy
import datetime
import random
import tomllib

import pytest

import choicelab as cl
from choicelab.models.registry import KINDS, model_class
from choicelab.spec.schema import Schema
from choicelab.spec.writing import setting
from choicelab.study import EXAMPLES
from choicelab.validation.plan import Validation

DATA = f"[data]\n{setting('file', str(EXAMPLES / 'travelmode.csv'))}\n"
DATA += 'choice = "choice"\nsituation = "individual"\nalternative = "mode"\n'
ODD = [
    *(0, -1, 2, 1.5, 10**30, float("nan"), float("inf"), True, False, datetime.date(2024, 1, 1)),
    *(
        "",
        " ",
        "\0",
        "income",
        "wait",
        "mode",
        "choice",
        "individual",
        "car",
        "logit",
        "mean",
        "'a'",
        "1 / 0",
        "x_{alt}",
    ),
    *([], [[]], [1, "a"], ["income"], ["mode"], ["choice"], ["car", "air"], ["wait", "wait"], [{}]),
    *({}, {"": ""}, {"income": 1}, {"car": "wait"}, {"wait": []}, {"a": {"b": {}}}, {"wait": {"per": "gcost"}}),
]


def test_any_value_under_any_key_gives_a_result_or_our_error():
    base = tomllib.loads(DATA + '[models.m]\nutility = "asc[air] + b * wait"')
    places = [(name,) for name in ("data", "alternatives", "variables", "behaviour", "validation", "models")]
    places += [("data", key) for key in ("file", *Schema.model_fields)]
    places += [("validation", key) for key in Validation.model_fields]
    places += [("behaviour", "decreasing"), ("behaviour", "value_of"), ("variables", "v"), ("alternatives", "car")]
    draw = random.Random(0)
    for *parents, key in places:
        for value in draw.sample(ODD, 14):
            table = document = copy.deepcopy(base)
            for parent in parents:
                table = table.setdefault(parent, {})
            table[key] = value
            with contextlib.suppress(cl.InputError):
                study = cl.Study.of(document)
                choices = study.choices()
                study.validation.splits(choices, 0)
                assert choices.features is not None


@pytest.mark.parametrize("kind", KINDS)
def test_any_option_of_a_model_gives_a_model_or_our_error(kind):
    for key in ("kind", "extends", *model_class(kind).model_fields):
        for value in ODD:
            with contextlib.suppress(cl.InputError):
                assert cl.Study.of(tomllib.loads(DATA) | {"models": {"m": {"kind": kind, key: value}}}).models


def test_a_damaged_file_gives_a_study_or_our_error(tmp_path):
    draw, text = random.Random(0), (EXAMPLES / "swissmetro.toml").read_bytes()
    for _ in range(150):
        place = draw.randrange(len(text))
        (tmp_path / "s.toml").write_bytes(text[:place] + draw.randbytes(1) + text[place + draw.randrange(9) :])
        with contextlib.suppress(cl.InputError):
            assert cl.Study.read(tmp_path / "s.toml").schema.choice


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("wieght = 'size'", 'Did you mean "weight"'),
        ("[behavior]", 'Did you mean "behaviour"'),
        ("keep = income > 3", "not valid TOML"),
        ("keep = 'incme > 3'", 'Did you mean "income"'),
        ("keep = 'income > 3000'", "no row passes"),
        ("missing = 'average'", "'mean'"),
        ("features = ['choice']", "comes from the choice itself"),
        ("[variables]\na = 'b'\nb = 'a'", "circle"),
        ("[variables]\na.boat = '1'", '"boat" is not an alternative'),
        ("[behaviour]\ndecreasing = ['income']", "does not differ between alternatives"),
        ("[validation]\nfolds = 1", "[validation]: folds is 1"),
        ("[models.a]\nextends = 'a'", "circle"),
        ("[models.a]\nkind = 'logti'", 'Did you mean "logit"'),
        ("[models.a]\nutility = 'b * wiat'", 'Did you mean "wait"'),
        ("".join(f"[models.m{n}]\nextends = 'm{n + 1}'\n" for n in range(600)), "limit of 500"),
        ("#" * 1_000_001, "limit of 1,000,000"),
    ],
    ids=lambda text: text[:30],
)
def test_faults_exit_with_place_and_remedy(cli, tmp_path, more, message):
    (tmp_path / "s.toml").write_text(DATA + more)
    run = cli("fit", tmp_path / "s.toml")
    assert (run.code, run.out) == (2, "")
    assert message in run.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings_and_a_path_relative_to_the_study(tmp_path, encoding):
    (tmp_path / "s.toml").write_text('[data]\nfile = "données/t.csv"\nchoice = "mode"\n', encoding)
    assert cl.Study.read(tmp_path / "s.toml").table == tmp_path / "données" / "t.csv"


def test_a_model_extends_another(swissmetro):
    assert swissmetro.models["mixed"].utility == swissmetro.models["logit"].utility
    assert not swissmetro.models["logit"].random
