"""The words for scores, and for what was done to the data."""

from collections.abc import Mapping

from choicelab.data.choices import Choices
from choicelab.messages import counted, listed
from choicelab.models.base import Model
from choicelab.spec.schema import Schema
from choicelab.validation.plan import Splits

SCORE_NAMES = {
    "cross_entropy": "Cross-entropy",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "p_actual": "Probability of the actual choice",
    "p_predicted": "Probability of the predicted choice",
}
_MOST = 200  # names in one list


def among(alternatives: tuple[str, ...]) -> str:
    names = listed(alternatives)
    return names if len(alternatives) <= 8 and len(names) <= 80 else counted(len(alternatives), "alternative")


def ratio(row: Mapping[str, object]) -> str:
    return f"{row['variable']} per {row['per']}"


def _rules(rules: object) -> str:
    if isinstance(rules, Mapping):
        return "; ".join(f"{name}: {_rules(rule)}" for name, rule in rules.items())
    if isinstance(rules, tuple):
        return listed(map(_rules, rules), _MOST)
    return "" if rules is None else str(rules).removesuffix(".0") if isinstance(rules, float) else str(rules)


def _missing(rules: object) -> str:
    usual = "filled with the training mean, and marked"
    return usual if rules is None else _rules(rules) + f"; any others: {usual}" * isinstance(rules, Mapping)


def data_facts(schema: Schema) -> dict[str, str]:
    """Those that are empty are not shown."""
    return {
        "Choice": schema.choice,
        "Alternatives": listed(schema.alternatives, _MOST),
        "Available where": _rules({name: own.available for name, own in schema.alternatives.items() if own.available}),
        "Rows kept": schema.keep or "all",
        "Person": listed(schema.person),
        "Group": listed(schema.grouped_by) or "none",
        "Weight": schema.weight or "none",
        "Derived variables": "; ".join(f"{name} = ({_rules(own)})" for name, own in schema.variables.items()),
        "Missing values": _missing(schema.missing),
        "Codes for missing": _rules(schema.missing_codes),
        "Declared categorical": listed(schema.categorical, _MOST),
        "Category encoding": _rules(schema.categories),
        "Scaling": schema.scaling,
    }


def validation_facts(choices: Choices, recipes: Mapping[str, Model], splits: Splits, seed: int) -> dict[str, str]:
    def described(model: Model) -> str:
        given = {key: value for key, value in model if key in model.model_fields_set}
        if isinstance(members := given.get("models"), Mapping):  # a blend: say once what each member is
            given["models"] = tuple(
                name if recipes.get(name) == own else f"{name} ({described(own)})" for name, own in members.items()
            )
        return f"{model.kind}; {_rules(given)}" if given else f"{model.kind}, with its defaults"

    return {
        "Data": f"{counted(len(choices), 'choice')} in {choices.source}",
        "Validation": f"{splits.description}. Fills, scales and settings were learnt on each training part alone.",
        "Features": listed(choices.features, _MOST),
        **data_facts(choices.schema),
        **{f"Model {name}": described(model) for name, model in recipes.items()},
        "Seed": str(seed),
    }
