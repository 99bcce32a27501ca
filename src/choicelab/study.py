"""The study file: data, validation and models in one place. It is only ever read, never run."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from choicelab import limits
from choicelab.data.choices import Choices
from choicelab.messages import InputError, listed, located, plain, suggestion
from choicelab.models.base import Model
from choicelab.models.registry import Models, default_kinds, line_up, model_class
from choicelab.output import expand_path
from choicelab.spec.schema import Schema
from choicelab.validation.plan import Validation

EXAMPLES = Path(__file__).parent / "examples"
_TABLES = ("data", "alternatives", "variables", "behaviour", "validation", "models")


@dataclass(frozen=True)
class Study:
    """A study file, validated and frozen."""

    table: Any
    schema: Schema
    validation: Validation = field(default_factory=Validation)
    models: Mapping[str, Model] = field(default_factory=dict)

    @classmethod
    def read(cls, source: str | os.PathLike[str]) -> Study:
        """From a TOML file, or a bundled example such as `example:swissmetro`."""
        path = expand_path(source)
        if (name := os.fspath(source)).startswith("example:"):
            known = sorted(example.stem for example in EXAMPLES.glob("*.toml"))
            if (name := name.removeprefix("example:")) not in known:
                raise InputError(f'there is no example "{name}". {suggestion(name, known)}')
            path = EXAMPLES / f"{name}.toml"
        with located(path.name):
            try:
                limits.refuse_above(limits.STUDY_BYTES, path.stat().st_size, "bytes", "Is this a study file?")
                text = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
                document = tomllib.loads(str(text))
            except OSError as error:
                raise InputError(f"the file cannot be read: {error.strerror}.") from None
            except (ValueError, RecursionError) as error:
                hint = "Text needs straight quotes, and a path with backslashes needs 'single' ones."
                raise (
                    error if isinstance(error, InputError) else InputError(f"this is not valid TOML: {error}. {hint}")
                ) from None
            return cls.of(document, path.parent)

    @classmethod
    def of(cls, document: Mapping[str, Any], folder: Path = Path()) -> Study:
        """From the tables of a study file. Its files are relative to `folder`."""
        for key, table in document.items():
            if key not in _TABLES:
                moved = (
                    "It belongs under [data]."
                    if key == "file" or key in Schema.model_fields
                    else suggestion(key, _TABLES)
                )
                raise InputError(f'unknown key "{key}". {moved}')
            if not isinstance(table, dict) and key != "alternatives":
                raise InputError(f'"{key}" should be a table, written [{key}].')
        data, validation = dict(document.get("data", {})), dict(document.get("validation", {}))
        if not isinstance(file := data.pop("file", None), str):
            hint = "".join(f' "{key}" may be a slip for it.' for key in data if "fil" in key or "path" in key)
            raise InputError(f'[data] needs the name of the table, as in file = "trips.csv".{hint}')
        if "test_file" in validation:
            validation["test_file"] = _path(folder, str(validation["test_file"]))
        schema = Schema(**data | {key: document[key] for key in _TABLES[1:4] if key in document})
        with located("[validation]"):
            plan = Validation(**validation)
        tables = document.get("models", {})
        limits.refuse_above(limits.MODELS, len(tables), "models", "Divide them between several studies.")
        models = {name: _model(name, tables) for name in tables}
        if models:  # a blend that names its members gets them now; one that does not, from each line-up
            models |= {name: own for name, own in line_up(models).items() if getattr(models[name], "models", ())}
        return cls(_path(folder, file), schema, plan, models)

    def choices(self) -> Choices:
        """Read and check the table."""
        return self.validation.prepare(Choices(self.table, **dict(self.schema)))

    def with_data(self, **settings: Any) -> Study:
        """With some keys of [data] changed."""
        return replace(self, schema=self.schema.replace(**settings))

    def line_up(self, choices: Choices, models: Models = None, budget: int | None = None) -> dict[str, Model]:
        """The named models, or by default the study's own and then the kinds that suit the data."""
        if models is None:
            kinds = {model.kind for model in self.models.values()}
            models = [*self.models, *(kind for kind in default_kinds(choices) if kind not in kinds)]
        return line_up(models, self.models, budget)

    def model(self, name: str, choices: Choices, budget: int | None = None) -> Model:
        """One of the study's models, or a kind. A blend that names no members blends the default line-up."""
        model = self.line_up(choices, [name], budget)[name]
        if model.kind == "blend" and not getattr(self.models.get(name), "models", ()):
            return self.line_up(choices, budget=budget).get(name, model)
        return model


def _path(folder: Path, name: str) -> Path:
    return folder / expand_path(plain(name).replace("\\", "/"))


def _model(name: str, tables: Mapping[str, Any]) -> Model:
    """A model's own options, over those of each model that it extends."""
    with located(f"[models.{name}]"):
        options: dict[str, Any] = {}
        lineage = [name]
        while True:
            if not isinstance(table := tables[lineage[-1]], dict):
                raise InputError(f'"{lineage[-1]}" should be a table, written [models.{lineage[-1]}].')
            merged = {
                key: value | options[key]
                for key, value in table.items()
                if isinstance(value, dict) and isinstance(options.get(key), dict)
            }
            options = table | options | merged
            if (parent := table.get("extends")) is None:
                break
            if not isinstance(parent, str) or parent not in tables:
                raise InputError(f'extends: there is no model "{parent}". {suggestion(str(parent), tables)}')
            if parent in lineage:
                raise InputError(f"extends goes in a circle: {listed([*lineage, parent])}.")
            lineage.append(parent)
        options.pop("extends", None)
        kind = options.pop("kind", "logit" if "utility" in options else name)
        if isinstance(options.get("classes"), list) and "utility" not in tables[name]:
            options.pop("utility", None)
        if kind == "blend" and isinstance(options.get("models"), dict):
            raise InputError('models: list the members by name, as in models = ["logit", "forest"].')
        with located("kind"):
            recipe = model_class(kind)
        return recipe(**options)
