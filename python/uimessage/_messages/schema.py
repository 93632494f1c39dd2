"""An application's schemas, as pydantic reads them. pydantic is imported at the first use."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

from uimessage import _core

if TYPE_CHECKING:
    import pydantic

Mismatch: TypeAlias = tuple[tuple[int | str, ...], str]
"""Where in a value a schema fails, and why."""


@lru_cache(maxsize=1024)
def _cached_adapter(schema: Any) -> "pydantic.TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(schema)


def adapter(schema: Any) -> "pydantic.TypeAdapter[Any]":
    from pydantic import TypeAdapter

    if isinstance(schema, TypeAdapter):
        return schema
    try:
        hash(schema)
    except TypeError:
        return TypeAdapter(schema)
    return _cached_adapter(schema)


def mismatch(error: "pydantic.ValidationError") -> Mismatch:
    """The first fault, in words that do not quote the value."""
    first = error.errors(include_url=False, include_context=False, include_input=False)[0]
    if first["type"] == "union_tag_invalid":
        return first["loc"], "the tag matches no member of the union"
    return first["loc"], " ".join(first["msg"].split())[:200]


def check(schema: Any, value: object) -> tuple[object, Mismatch | None]:
    """The value as the schema reads it, still JSON, or else what is wrong with it."""
    from pydantic import ValidationError

    reader = adapter(schema)
    try:
        read = reader.validate_json(_core.dumps(value))
    except ValidationError as error:
        return None, mismatch(error)
    return _overlay(value, reader.dump_python(read, mode="json", by_alias=True, round_trip=True)), None


def _overlay(given: object, read: object) -> object:
    """Apply a schema's defaults and coercions, and nothing that would lose what was given.

    A dump drops unknown keys, rewrites dates and masks secrets, so a value of the right type stays.
    """
    if isinstance(given, dict) and isinstance(read, dict):
        kept = {key: _overlay(value, read[key]) if key in read else value for key, value in given.items()}
        return kept | {key: value for key, value in read.items() if key not in given and value is not None}
    if isinstance(given, list) and isinstance(read, list) and len(given) == len(read):
        return list(map(_overlay, given, read))
    if isinstance(read, bool):
        return read if isinstance(given, str | int) and not isinstance(given, bool) else given
    return read if isinstance(given, str) and isinstance(read, int | float) else given
