"""Every kind of model by name, and the line-up that suits a table."""

from collections.abc import Iterable, Mapping
from pkgutil import resolve_name
from typing import Any

from choicelab.data.choices import Choices
from choicelab.data.roles import words_of
from choicelab.data.treatment import is_category
from choicelab.messages import InputError, located, suggestion
from choicelab.models.base import Model

_CLASSES = "Shares Logit Probit LatentClass Ridge Lasso KNN Tree Forest SVM Boosting Network Hybrid Blend"
KINDS = {words_of(name): name for name in _CLASSES.split()}  # public names, each imported when it is first used

_USUAL_KINDS = ("shares", "logit", "ridge", "forest", "boosting", "network", "hybrid", "blend")
_MOST_PARAMETERS = 500  # of an automatic logit
_MOST_FOR_FOREST = 50_000  # choices times alternatives, of which ten are free

# Kinds by name, or a mapping from names to models, kinds or scikit-learn classifiers.
Models = Mapping[str, Any] | Iterable[str] | str | None


def model_class(kind: str) -> type[Model]:
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f'there is no kind of model "{kind}". {suggestion(str(kind), KINDS)}')
    return resolve_name(f"choicelab:{KINDS[kind]}")


def default_kinds(choices: Choices) -> list[str]:
    """The kinds that can win on such data, and that do not take long."""
    columns = sum(not choices.varies(name) for name in choices.features)
    categories = [name for name in choices.features if is_category(choices, name)]
    columns += sum(max(len(choices.column(name).labels()) - 2, 0) for name in categories)
    suits = {
        "logit": (len(choices.alternatives) - 1) * columns <= _MOST_PARAMETERS,
        "forest": len(choices) * max(len(choices.alternatives), 10) <= _MOST_FOR_FOREST,
        "hybrid": bool(choices.schema.behaviour.signs),
    }
    return [kind for kind in _USUAL_KINDS if suits.get(kind, True)]


def _blended_by_default(model: Model) -> bool:
    """Probit, mixed and latent class models would have to be estimated again on every inner fold."""
    mixed = model.kind == "logit" and model.complexity > 2
    return not mixed and model.kind not in ("blend", "shares", "probit", "latent_class")


def by_name(models: Models) -> dict[str, Any]:
    if isinstance(models, Mapping):
        return {str(name): item for name, item in models.items()}
    items: Iterable[Any] = () if models is None else models
    if isinstance(models, str):
        items = [name.strip() for name in models.split(",") if name.strip()]
    elif isinstance(items, Model) or hasattr(items, "get_params") or not isinstance(items, Iterable):
        items = [items]  # a lone model or classifier, some of which can be iterated over
    found: dict[str, Any] = {}
    for item in items:
        name = item if isinstance(item, str) else getattr(item, "kind", type(item).__name__)
        if found.setdefault(name, item) != item:
            raise InputError(f'two models would be called "{name}". Name them, as in {{"a": first, "b": second}}.')
    return found


def _as_model(item: Any, known: Mapping[str, Model], budget: int | None) -> Model:
    """From a name, a model or a scikit-learn classifier. A model's own budget comes first."""
    if isinstance(item, str):
        if item not in known and item not in KINDS:
            raise InputError(f'there is no model "{item}". {suggestion(item, [*known, *KINDS])}')
        item = known[item] if item in known else model_class(item)()
    elif isinstance(item, type):
        raise InputError(f"{item.__name__} is a class. Make a model of it, as in {item.__name__}().")
    elif hasattr(item, "get_params"):
        item = resolve_name("choicelab.models.external.External")(estimator=item)
    elif not isinstance(item, Model):
        raise InputError(f"{item!r:.80} is not a model. Give a kind, choicelab.Logit() or the like, or a classifier.")
    tunable = "budget" in type(item).model_fields and "budget" not in item.model_fields_set
    return item.replace(budget=budget) if budget is not None and tunable else item


def line_up(models: Models, known: Mapping[str, Model] | None = None, budget: int | None = None) -> dict[str, Model]:
    """Models by name, with each blend's members filled in. A name is one of the `known` models, or else a kind."""
    known = known or {}
    found = {name: _as_model(item, known, budget) for name, item in by_name(models).items()}
    if not found:
        raise InputError("no model is named. Give one or more, as in logit,network.")
    others = {name: model for name, model in found.items() if _blended_by_default(model)}
    for name, model in found.items():
        members = getattr(model, "models", None)
        if isinstance(members, tuple):
            members = members or (tuple(others) if len(others) > 1 else (*others, "ridge", "boosting", "network"))
            with located(f'blend "{name}"'):
                resolved = {member: _as_model(member, {**known, **found}, budget) for member in members}
                if any(member.kind == "blend" for member in resolved.values()):
                    raise InputError("a blend cannot be a member of a blend.")
            found[name] = model.replace(models=resolved)
    return found
