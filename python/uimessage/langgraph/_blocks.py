"""LangChain's content blocks as neutral events.

What a provider needs again, such as a signature, is stored under `langchain` in a part's provider metadata,
with the provider's name. `_parts.py` is the way back.
"""

from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from langchain_core.messages import AIMessage, AIMessageChunk

from uimessage import _core

Event: TypeAlias = dict[str, Any]
Block: TypeAlias = dict[str, Any]

CALL_SIGNATURES = "__gemini_function_call_thought_signatures__"
_EXTRAS = (
    *("signature", "encrypted_content", "redacted_content", "phase", "filename"),
    *("block_type", "caller", "error", "outcome", "server_label", "server_name", "tool_name"),
)
"""What goes back of a block's extras. LangChain lets any other overwrite a field, even the block's type."""


class Translator:
    """Gives the events of one message, which comes whole or in pieces. It ends none of its calls."""

    def __init__(self) -> None:
        self._provider: str | None = None
        self._kind: str | None = None
        """The type of the block that is being written."""
        self._index: object = None
        self._kept: Block = {}
        """What is to be stored of that block beside its text."""
        self._call_ids: dict[object, str] = {}
        self._hosted_ids: list[str] = []
        self._sources: set[str] = set()

    def add(self, piece: AIMessage) -> Iterator[Event]:
        self._provider = piece.response_metadata.get("model_provider", self._provider)
        is_chunk = isinstance(piece, AIMessageChunk)
        if not isinstance(piece.content, str) or piece.additional_kwargs or _is_grounded(piece):
            for position, block in enumerate(_standard_blocks(piece)):
                yield from self._add_block(block, block.get("index") if is_chunk else position)
        elif piece.content:
            if self._kind != "text":
                yield from self._enter("text", None)
            yield {"type": "text", "text": piece.content}
        for call in piece.tool_call_chunks if isinstance(piece, AIMessageChunk) else piece.invalid_tool_calls:
            yield from self._add_call(call)

    def end_block(self) -> Iterator[Event]:
        if self._kind == "hosted":
            yield self._hosted_call()
        elif self._kept:
            yield {"type": self._kind, "text": "", "providerMetadata": self._metadata(self._kept)}
        self._kind = None
        self._kept = {}

    def _metadata(self, block: Mapping[str, Any]) -> dict[str, Any]:
        return {"langchain": {"provider": self._provider, "block": block}}

    def _enter(self, kind: str, index: object) -> Iterator[Event]:
        """Go on with the block, or begin another. A piece with no index belongs to any block of its type."""
        if kind != self._kind or (index != self._index and None not in (index, self._index)):
            if self._kind in ("text", "reasoning") and not self._kept and kind in (self._kind, "hosted"):
                yield {"type": self._kind, "text": "", "providerMetadata": {}}  # Nothing else would end it.
            yield from self.end_block()
        self._kind = kind
        self._index = index

    def _add_block(self, block: Mapping[str, Any], index: object) -> Iterator[Event]:
        match block:
            # Bedrock streams the output of its own tool as text.
            case {"type": "text"} if self._kind == "tool_result" and index == self._index:
                pass
            case {"type": "text"} if block.get("text") or block.get("annotations") or extras_of(block):
                is_late_signature = not block.get("text") and "signature" in extras_of(block)
                yield from self._enter("text", None if is_late_signature else index)
                yield {"type": "text", "text": block.get("text") or ""}
                self._keep_extras(block)
                for citation in block.get("annotations") or ():
                    yield from self._cite(citation)
            case {"type": "refusal", "refusal": text} if text and self._provider == "openai":
                yield from self._add_block({"type": "text", "text": text}, index)
            # OpenAI's seal follows the last summary, with the index of the first.
            case {"type": "reasoning", "id": id} if "reasoning" not in block and id == self._kept.get("id"):
                self._keep_extras(block)
            case {"type": "reasoning"}:
                yield from self._enter("reasoning", index)
                yield {"type": "reasoning", "text": block.get("reasoning") or ""}
                self._keep_extras(block)
                if block.get("id"):
                    self._kept["id"] = block["id"]
            case {"type": "non_standard", "value": {"type": "redacted_thinking"} as value}:
                yield from self._enter("reasoning", object())
                self._kept = {"value": value}
            case {"type": "non_standard", "value": {"type": "tool_result"}}:
                yield from self._enter("tool_result", index)
            case {"type": "server_tool_call" | "server_tool_call_chunk", "id": str(id), "name": str(name)}:
                yield from self._enter("hosted", object())
                self._hosted_ids.append(id)
                self._kept = {"name": name, "args": block.get("args") or "", "extras": extras_of(block)}
                yield _hosted("tool-input-start", id) | {"toolName": name}
            case {"type": "server_tool_call_chunk", "args": str(args)} if self._kind == "hosted":
                self._kept["args"] += args
            case {"type": "server_tool_result"}:
                yield from self.end_block()
                yield self._hosted_result(block)
            case {"type": "image" | "audio" | "video" | "file"} if block.get("url") or block.get("base64"):
                yield from self.end_block()
                yield self._file(block)

    def _keep_extras(self, block: Mapping[str, Any]) -> None:
        for key, value in extras_of(block).items():
            extras = self._kept.setdefault("extras", {})
            text = b64encode(value).decode() if isinstance(value, bytes) else value
            extras[key] = extras.get(key, "") + text if key == "signature" else text

    def _cite(self, citation: Mapping[str, Any]) -> Iterator[Event]:
        self._kept.setdefault("annotations", []).append(citation)
        url = citation.get("url")
        title = citation.get("title")
        source = url or title
        if citation.get("type") != "citation" or not source or source in self._sources:
            return
        self._sources.add(source)
        if url:
            yield {"type": "source-url", "url": url, "title": title}
        else:
            yield {"type": "source-document", "sourceId": title, "title": title, "mediaType": "text/plain"}

    def _file(self, block: Mapping[str, Any]) -> Event:
        unknown = "application/octet-stream" if block["type"] == "file" else f"{block['type']}/*"
        media_type = block.get("mime_type") or unknown
        url = block.get("url") or f"data:{media_type};base64,{block['base64']}"
        metadata = self._metadata({"extras": extras_of(block)})
        return {"type": "file", "mediaType": media_type, "url": url, "providerMetadata": metadata}

    def _hosted_call(self) -> Event:
        args = self._kept["args"]
        if isinstance(args, str):
            with suppress(_core.ValidationError):
                args = _core.parse_partial_json(args)
        return _hosted("tool-call", self._hosted_ids[-1]) | {
            "toolName": self._kept["name"],
            "input": args if isinstance(args, dict) else {},
            "providerMetadata": self._metadata({"extras": self._kept["extras"]}),
        }

    def _hosted_result(self, block: Mapping[str, Any]) -> Event:
        """Claude's result may be for a call of the message before. The others' follow their calls."""
        is_claude = self._provider == "anthropic"
        id = block.get("tool_call_id", "")
        if self._hosted_ids and id not in self._hosted_ids and not is_claude:
            id = self._hosted_ids[-1]
        output = block.get("output", [] if is_claude else None)  # LangChain leaves an empty one out.
        kept = {"extras": extras_of(block)}
        outcome = {"output": output}
        if block.get("status") == "error":
            kept["output"] = output
            outcome = {"error": output or kept["extras"].get("error") or "The tool failed."}
        return _hosted("tool-result", id) | outcome | {"providerMetadata": self._metadata(kept)}

    def _add_call(self, piece: Mapping[str, Any]) -> Iterator[Event]:
        id = piece.get("id") or self._call_ids.get(piece.get("index"))
        if id and id not in self._call_ids.values() and piece.get("name"):
            self._call_ids[id if piece.get("index") is None else piece["index"]] = id
            yield from self.end_block()
            yield {"type": "tool-input-start", "toolCallId": id, "toolName": piece["name"]}
        if id in self._call_ids.values() and piece.get("args"):
            yield {"type": "tool-input-delta", "toolCallId": id, "inputTextDelta": piece["args"]}


def _hosted(kind: str, id: str) -> Event:
    return {"type": kind, "toolCallId": id, "providerExecuted": True}


def _is_grounded(message: AIMessage) -> bool:
    """Whether it has Gemini's citations, which are not in its content."""
    return bool(message.response_metadata.get("grounding_metadata"))


def _standard_blocks(message: AIMessage) -> list[Any]:
    """Its `content_blocks`, with what LangChain loses on the way: bare strings, and an image's signature."""
    if isinstance(message.content, str):
        return message.content_blocks
    content: list[Any] = [{"type": "text", "text": b} if isinstance(b, str) else b for b in message.content]
    blocks: list[Any] = message.model_copy(update={"content": content}).content_blocks
    images = (block for block in blocks if block["type"] == "image")
    given = (block for block in content if block.get("type") in ("image", "image_url"))
    for image, original in zip(images, given, strict=False):
        if "extras" in original:
            image.setdefault("extras", original["extras"])
    return blocks


def extras_of(block: Mapping[str, Any]) -> dict[str, Any]:
    """LangChain has some of them among the block's own fields."""
    extras = block.get("extras")
    fields = {**block, **extras} if isinstance(extras, Mapping) else block
    return {key: fields[key] for key in _EXTRAS if fields.get(key)}


def call_events(message: AIMessage) -> Iterator[Event]:
    """A `tool-call` event for each call that the graph can run."""
    signatures = message.additional_kwargs.get(CALL_SIGNATURES, {})
    for call in message.tool_calls:
        id = call["id"]
        if id is not None:
            metadata = {"langchain": {"signature": signatures[id]}} if id in signatures else None
            head = {"type": "tool-call", "toolCallId": id, "toolName": call["name"]}
            yield head | {"input": call["args"], "providerMetadata": metadata}
