"""The base of everything that a study file or a Python call sets: validated once, then frozen."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from choicelab.messages import InputError, suggestion


class Settings(BaseModel):
    """Options whose faults are reported as an `InputError` that names the key."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    def __init__(self, /, **options: Any) -> None:
        known = type(self).model_fields
        for key in options:
            if key not in known:
                raise InputError(f'unknown key "{key}". {suggestion(key, known)}')
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise InputError(_describe(error, options)) from None

    def replace(self, **changes: Any) -> Any:
        """The same settings with some options changed."""
        return type(self)(**{key: getattr(self, key) for key in self.model_fields_set} | changes)


def _describe(error: ValidationError, options: dict[str, Any]) -> str:
    """The fault that lies deepest in the input. For a union, Pydantic reports one for each member."""
    faults = [(_path(fault["loc"], options), fault) for fault in error.errors()]
    path, fault = max(faults, key=lambda pair: (len(pair[0]), pair[1]["type"] == "value_error"))
    key = ".".join(path)
    if fault["type"] == "missing" and len(fault["loc"]) == 1:
        return f'the key "{fault["loc"][0]}" is required.'
    if fault["type"] == "value_error":
        return f"{key}: {fault['ctx']['error']}" if key else str(fault["ctx"]["error"])
    wanted = dict.fromkeys(
        other["msg"].removeprefix("Input should be ").split(", unable")[0].replace("tuple", "list")
        for place, other in faults
        if place == path
    )
    verb = "It should be " if fault["msg"].startswith("Input should be ") else ""
    return f"{key} is {fault['input']!r:.80}. {verb}{', or '.join(wanted)}."


def _path(location: tuple[int | str, ...], value: Any) -> list[str]:
    """The keys in a fault's location, without the names of types that Pydantic mixes in."""
    path = []
    for step in location:
        if isinstance(value, dict) and step in value:
            path.append(str(step))
            value = value[step]
        elif isinstance(value, list | tuple) and isinstance(step, int) and step < len(value):
            path.append(f"item {step + 1}")
            value = value[step]
    return path
