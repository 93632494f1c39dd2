"""Mends the schemas of a server's tools, so that a fault in one costs neither that tool nor the others."""

import logging
import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any

from jsonschema import SchemaError
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from uimessage._messages import json_schema

MAX_FAULTS = 100

logger = logging.getLogger("uimessage")


def sound_schema(tool: object, given: Mapping[str, Any]) -> dict[str, Any]:
    """The schema without the keywords that break the rules of JSON Schema. The server checks those."""
    schema = deepcopy(dict(given)) | {"type": "object"}
    for _ in range(MAX_FAULTS):
        try:
            json_schema.validator(schema)
        except ValueError as error:
            fault = error.__cause__
            if not (isinstance(fault, SchemaError) and fault.absolute_path):
                break
            logger.warning("a keyword in the schema of the MCP tool %r is left out: %s", tool, error)
            _leave_out(schema, [*fault.absolute_path])
        else:
            _leave_out_unusable(schema, Registry().resolver_with_root(DRAFT202012.create_resource(schema)))
            return schema
    return {"type": "object"}


def _leave_out(schema: dict[str, Any], path: list[Any]) -> None:
    """Remove the keyword that this path leads to or into. A field stays, and may be anything."""
    while isinstance(path[-1], int):
        path.pop()
    *outer, key = path
    holder = reduce(getitem, outer, schema)
    if outer[-1:] == ["properties"] and holder[key] != {}:
        holder[key] = {}
    else:
        del holder[key]


def _leave_out_unusable(value: object, resolver: Any) -> None:
    """Remove broken references, and patterns that cannot be compiled."""
    if isinstance(value, dict):
        if isinstance(value.get("$ref"), str) and not _has_target(value, resolver):
            del value["$ref"]
        if isinstance(value.get("pattern"), str) and not _compiles(json_schema.matcher, value["pattern"]):
            del value["pattern"]
        names = value.get("patternProperties")  # jsonschema matches these with `re`.
        if isinstance(names, dict) and not all(_compiles(re.compile, name) for name in names):
            for key in ("patternProperties", "additionalProperties", "unevaluatedProperties"):
                value.pop(key, None)
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _leave_out_unusable(inner, resolver)


def _compiles(compile: Callable[[str], object], pattern: str) -> bool:
    try:
        compile(pattern)
    except (re.error, ValueError):
        return False
    return True


def _has_target(schema: Any, resolver: Any) -> bool:
    """Whether following its references leads to a schema, and not to nothing or round in a circle."""
    seen = set()
    while isinstance(schema, dict) and isinstance(schema.get("$ref"), str):
        if schema["$ref"] in seen:
            return False
        seen.add(schema["$ref"])
        try:
            schema = resolver.lookup(schema["$ref"]).contents
        except (Unresolvable, ValueError):
            return False
    return isinstance(schema, dict | bool)


async def mend_listing(message: Any, call_next: Any) -> Any:
    """A client's middleware. The client refuses a whole list of tools if one schema is not of an object."""
    result = await call_next(message)
    tools = result.get("tools") if message.method == "tools/list" else None
    for tool in tools if isinstance(tools, list) else ():
        if isinstance(tool, dict):
            given = tool.get("inputSchema")
            tool["inputSchema"] = sound_schema(tool.get("name"), given if isinstance(given, dict) else {})
            output = tool.get("outputSchema")
            if not (isinstance(output, dict) and output.get("type") == "object"):
                tool.pop("outputSchema", None)
    return result
