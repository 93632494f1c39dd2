"""Validation: the protocol's shapes in Rust, then the application's schemas."""

from collections.abc import Mapping
from typing import Any

from uimessage import _core
from uimessage._messages.convert import checked_tools
from uimessage._messages.schema import Schema
from uimessage._models.tool import Tool
from uimessage.types import Messages, UIMessage


def _optional(schema: Any) -> Schema | None:
    return None if schema is None else Schema(schema)


class SchemaSet:
    """The application's schemas. Rust decides which applies to what."""

    def __init__(
        self, metadata: Any, data: Mapping[str, Any] | None, tools: Mapping[str, Tool] | None
    ) -> None:
        tools = tools and checked_tools(tools)
        self.metadata = _optional(metadata)
        self.data = None if data is None else {name: _optional(schema) for name, schema in data.items()}
        self.inputs = (
            None if tools is None else {name: _optional(t.input_schema) for name, t in tools.items()}
        )
        self.outputs = (
            None if tools is None else {name: _optional(t.output_schema) for name, t in tools.items()}
        )


def validate_ui_messages(
    messages: Messages,
    *,
    metadata_schema: Any = None,
    data_schemas: Mapping[str, Any] | None = None,
    tools: Mapping[str, Tool] | None = None,
) -> list[UIMessage[Any, Any, Any]]:
    """Return the messages if they are valid, or raise `ValidationError` naming the first fault.

    `metadata_schema` sees `None` for a message with no metadata. `data_schemas` maps names without
    `data-` to schemas. A finished call of a tool that is not in `tools` becomes a `dynamic-tool` part.
    """
    valid = _core.validate(messages)
    if metadata_schema is None and data_schemas is None and tools is None:
        return valid
    return _core.apply_schemas(valid, SchemaSet(metadata_schema, data_schemas, tools))
