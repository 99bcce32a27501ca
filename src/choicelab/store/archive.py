"""A saved model: a zip file of `model.json` and NumPy arrays. Reading one builds plain data and runs no code.

Each object is written as its type's name and its fields. Only the types listed here are ever built.
"""

import io
import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from choicelab import __version__, limits
from choicelab.messages import InputError, located
from choicelab.output import PathLike, expand_path, replace_atomically, require_replaceable
from choicelab.spec.settings import Settings
from choicelab.store import soundness

FORMAT = 2

# The names and fields of these types are the format. A change to one needs a new FORMAT, and a migration.
# Format 2 added fields whose defaults are what format 1 means, so one reader serves both.
_FITS = "Blend Boosting KNN Latent Mixed Nested Network Probit Regression Shares SVM Trees"
_MODULES = {f"models.{name.lower()}": f"{name}Fit" for name in _FITS.split()} | {
    "data.contract": "InputContract ValueRange VariableContract",
    "data.encoding": "Encoding",
    "data.specification": "Part Specification",
    "data.treatment": "Treatment",
    "estimation.inference": "Covariances Estimate",
    "estimation.mixing": "Mixing",
    "estimation.nested": "Nesting",
    "estimation.trees": "Trees",
    "kernels.columns": "Summary",
    "models.base": "Training",
    "models.estimates": "LogitFit",
    "models.network_inputs": "Inputs Response",
    "spec.schema": "Schema",
}
_TYPES = {name: f"choicelab.{module}:{name}" for module, names in _MODULES.items() for name in names.split()}
_NUMBERS = {"<f8", "<f4", "<i8", "<i4", "|b1"}
_FOREIGN = "This is not a model that choicelab saved."


def check_destination(path: PathLike) -> None:
    """Raise `InputError` if saving to `path` would replace a file that is not a saved model."""
    require_replaceable(path, "a saved model", _is_saved_model)


def _is_saved_model(path: Path) -> bool:
    """Return whether the file starts as `write` starts one. A damaged model counts, so that it can be saved again."""
    with path.open("rb") as file:
        header = file.read(40)
    return header.startswith(b"PK") and header.endswith(b"model.json")


def write(fit: object, path: PathLike) -> None:
    check_destination(path)
    arrays: list[np.ndarray] = []
    document = {"format": FORMAT, "written_by": f"choicelab {__version__}", "fit": _encode(fit, arrays)}
    limits.refuse_above(limits.SAVED_BYTES, sum(array.nbytes for array in arrays), "bytes", "Use a smaller model.")
    with (
        replace_atomically(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr("model.json", json.dumps(document, indent=1, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(f"arrays/{number}.npy", "w") as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value))
        return {"array": len(arrays) - 1}
    if isinstance(value, Settings):
        return {"type": type(value).__name__, "settings": value.model_dump(mode="json", warnings=False)}
    if is_dataclass(value):
        if type(value).__name__ not in _TYPES or resolve_name(_TYPES[type(value).__name__]) is not type(value):
            raise InputError("only built-in kinds can be saved: any other is code, which a saved model never holds.")
        return {
            "type": type(value).__name__,
            "fields": {f.name: _encode(getattr(value, f.name), arrays) for f in fields(value)},
        }
    if isinstance(value, dict):
        return {"mapping": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return {"number": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def load(path: PathLike) -> Any:
    """Open a file that `Fit.save` wrote."""
    with located(Path(path).name):
        try:
            with expand_path(path).open("rb") as file, _as_damage():
                return _fit_in(zipfile.ZipFile(file))
        except OSError as error:
            raise InputError(f"the file cannot be read: {error.strerror or error}.") from None


def _fit_in(archive: zipfile.ZipFile) -> Any:
    size = sum(member.file_size for member in archive.infolist())
    limits.refuse_above(limits.SAVED_BYTES, size, "bytes, unpacked,", _FOREIGN)
    limits.refuse_above(limits.SAVED_JSON_BYTES, archive.getinfo("model.json").file_size, "bytes of JSON", _FOREIGN)
    document = json.loads(_member(archive, "model.json"))
    if document["format"] > FORMAT:
        raise InputError(
            f"it is in format {document['format']}, and this choicelab reads up to format {FORMAT}. "
            "Upgrade choicelab to open it."
        )
    try:
        fit = _decode(document["fit"], archive, set())
    except InputError as error:
        raise ValueError(error) from None  # a bad setting is damage here
    if not type(fit).__name__.endswith("Fit"):
        raise ValueError("it holds no fit")
    soundness.check(fit)
    return fit


@contextmanager
def _as_damage() -> Iterator[None]:
    """Between them, the parsers of zip, JSON and NumPy raise nearly every kind of error on bad bytes."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        remedy = "Save it again with: choicelab fit --save"
        raise InputError(f"this is not a saved model, or it is damaged ({error!s:.200}). {remedy}") from None


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more is unpacked than the size that was held against the limit."""
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is packed in another way")
    with archive.open(member) as stream:
        return stream.read(member.file_size)


def _decode(value: Any, archive: zipfile.ZipFile, used: set[int]) -> Any:
    match value:
        case list():
            return tuple(_decode(item, archive, used) for item in value)
        case {"array": int(number)} if number not in used:
            used.add(number)
            return _array(archive, f"arrays/{number}.npy")
        case {"number": str(text)}:
            return float(text)
        case {"mapping": dict(items)}:
            return {key: _decode(item, archive, used) for key, item in items.items()}
        case {"type": str(name), "settings": dict(settings)} if name in _TYPES:
            return resolve_name(_TYPES[name])(**settings)
        case {"type": str(name), "fields": dict(items)} if name in _TYPES:
            return resolve_name(_TYPES[name])(**{key: _decode(item, archive, used) for key, item in items.items()})
        case dict():
            raise ValueError("an entry is of no known type")
    return value


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """The header is not trusted for the size, and only plain numbers are allowed."""
    content = _member(archive, name)
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.str not in _NUMBERS or by_columns:
        raise ValueError(f"{name} does not hold plain numbers")
    return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape).copy()
