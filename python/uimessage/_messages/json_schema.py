"""Checks values against a JSON Schema, with the `jsonschema` package."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from uimessage import _core

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

_REFUSE_NULL = ("type", "enum", "$ref", "allOf", "anyOf", "oneOf")


def validator(schema: Mapping[str, Any]) -> "Validator":
    """The validator for a schema. One that is no JSON Schema raises `ValueError`."""
    return _compile(_core.dumps(dict(schema)))


@lru_cache(maxsize=1024)
def _compile(text: bytes) -> "Validator":
    try:
        import jsonschema
        import referencing
    except ModuleNotFoundError as error:
        error.add_note("A schema that is a dict needs the extra: pip install 'uimessage[jsonschema]'")
        raise
    schema = json.loads(text)
    errors = []
    # Schemas from OpenAPI and from older libraries are in an earlier draft, and do not say so.
    for default in jsonschema.Draft202012Validator, jsonschema.Draft7Validator, jsonschema.Draft4Validator:
        draft: Any = jsonschema.validators.validator_for(schema, default=default)
        try:
            # Without formats, since a pattern that only JavaScript can compile may never be needed.
            draft.check_schema(schema, format_checker=None)
            break
        except jsonschema.SchemaError as error:
            errors.append(error)
    else:
        raise ValueError(f"not a JSON Schema: {errors[0].json_path}: {errors[0].message}") from errors[0]
    checks: dict[str, Any] = {key: partial(_unless_nullable, draft.VALIDATORS[key]) for key in _REFUSE_NULL}
    checks |= {"pattern": _check_pattern, "multipleOf": _check_multiple}
    draft = jsonschema.validators.extend(draft, checks)  # type: ignore[no-untyped-call]
    # The library's default registry downloads what a `$ref` names, and an empty one does not.
    checker: Validator = draft(schema, registry=referencing.Registry())
    return checker


def _unless_nullable(
    check: Any, checker: object, rule: object, value: object, schema: Mapping[str, Any]
) -> Any:
    """Honour OpenAPI's `nullable`."""
    return None if value is None and schema.get("nullable") is True else check(checker, rule, value, schema)


def _check_multiple(checker: Any, step: float, value: object, _schema: object) -> Iterator["ValidationError"]:
    """Divide the numbers as they are written, since in binary 19.99 is no multiple of 0.01."""
    from jsonschema import ValidationError

    if checker.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def _check_pattern(
    _checker: object, pattern: str, value: object, _schema: object
) -> Iterator["ValidationError"]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not matcher(pattern)(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


@lru_cache(maxsize=1024)
def matcher(pattern: str) -> Callable[[str], object]:
    """Compile a pattern, or raise `ValueError`. Only Rust's engine has Unicode's and POSIX's classes."""
    pattern = pattern.replace("[^]", r"[\s\S]")  # As JavaScript reads it.
    if not re.search(r"\[:[a-z]+:]", pattern):
        with suppress(re.error):
            return re.compile(pattern).search
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError as error:
        raise ValueError(f"the schema's pattern {pattern!r} cannot be compiled") from error


def faults(schema: Mapping[str, Any], value: Any) -> Iterator["ValidationError"]:
    """Each way in which the value breaks the schema."""
    return validator(schema).iter_errors(value)


def mismatch(schema: Mapping[str, Any], value: object) -> tuple[tuple[int | str, ...], str] | None:
    """Where the value first breaks the schema and why, in words that do not quote the value."""
    for fault in faults(schema, json.loads(_core.dumps(value))):
        return tuple(fault.absolute_path), f"does not meet the schema's `{fault.validator}`"
    return None
