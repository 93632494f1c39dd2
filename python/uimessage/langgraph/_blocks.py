"""LangChain's content blocks as neutral events, and back.

What a provider needs again, such as a signature, is stored under `langchain` in a part's provider metadata,
with the provider's name. It goes back in a standard block. The browser may have written that metadata, so a
block is built anew from known fields.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from langchain_core.messages import AIMessage, AIMessageChunk

from uimessage import _core

Event: TypeAlias = dict[str, Any]
Block: TypeAlias = dict[str, Any]

_CALL_SIGNATURES = "__gemini_function_call_thought_signatures__"
_EXTRAS = (
    *("signature", "encrypted_content", "redacted_content", "phase", "filename"),
    *("block_type", "caller", "error", "outcome", "server_label", "server_name", "tool_name"),
)
"""What goes back of a block's extras. LangChain lets any other overwrite a field, even the block's type."""
_REFUSE_LONE_CITATIONS = ("anthropic", "bedrock", "bedrock_converse")
"""These take a citation only after its source. A search is stored, but not a document that the graph gave."""
_OPENAI_WHOLE_CALLS = ("web_search", "file_search", "remote_mcp", "mcp_list_tools")
"""The items of its other tools depend on things that OpenAI keeps, such as a container."""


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
        self._sources: set[str] = set()

    def add(self, piece: AIMessage) -> Iterator[Event]:
        self._provider = piece.response_metadata.get("model_provider", self._provider)
        is_chunk = isinstance(piece, AIMessageChunk)
        if not isinstance(piece.content, str) or piece.additional_kwargs or _is_grounded(piece):
            for position, block in enumerate(_standard_blocks(piece)):
                yield from self._add_block(block, block.get("index") if is_chunk else position)
        elif piece.content:
            yield from self._add_block({"type": "text", "text": piece.content}, None)
        for call in piece.tool_call_chunks if isinstance(piece, AIMessageChunk) else piece.invalid_tool_calls:
            yield from self._add_call(call)

    def end_block(self) -> Iterator[Event]:
        if self._kept:
            yield {"type": self._kind, "text": "", "providerMetadata": self._metadata(self._kept)}
        self._kind = None
        self._kept = {}

    def _metadata(self, block: Mapping[str, Any]) -> dict[str, Any]:
        return {"langchain": {"provider": self._provider, "block": block}}

    def _enter(self, kind: str, index: object) -> Iterator[Event]:
        """Go on with the block, or begin another. A piece with no index belongs to any block of its type."""
        if kind != self._kind or (index != self._index and None not in (index, self._index)):
            if self._kind in ("text", "reasoning") and not self._kept and kind == self._kind:
                yield {"type": self._kind, "text": "", "providerMetadata": {}}  # Nothing else would end it.
            yield from self.end_block()
        self._kind = kind
        self._index = index

    def _add_block(self, block: Mapping[str, Any], index: object) -> Iterator[Event]:
        match block:
            # Bedrock streams the output of its own tool as text.
            case {"type": "text"} if self._kind == "tool_result" and index == self._index:
                pass
            case {"type": "text"} if block.get("text") or block.get("annotations") or _extras(block):
                is_late_signature = not block.get("text") and "signature" in _extras(block)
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
            case {"type": "image" | "audio" | "video" | "file"} if block.get("url") or block.get("base64"):
                yield from self.end_block()
                yield self._file(block)

    def _keep_extras(self, block: Mapping[str, Any]) -> None:
        for key, value in _extras(block).items():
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
        metadata = self._metadata({"extras": _extras(block)})
        return {"type": "file", "mediaType": media_type, "url": url, "providerMetadata": metadata}

    def _add_call(self, piece: Mapping[str, Any]) -> Iterator[Event]:
        id = piece.get("id") or self._call_ids.get(piece.get("index"))
        if id and id not in self._call_ids.values() and piece.get("name"):
            self._call_ids[id if piece.get("index") is None else piece["index"]] = id
            yield from self.end_block()
            yield {"type": "tool-input-start", "toolCallId": id, "toolName": piece["name"]}
        if id in self._call_ids.values() and piece.get("args"):
            yield {"type": "tool-input-delta", "toolCallId": id, "inputTextDelta": piece["args"]}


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


def _extras(block: Mapping[str, Any]) -> dict[str, Any]:
    """LangChain has some of them among the block's own fields."""
    extras = block.get("extras")
    fields = {**block, **extras} if isinstance(extras, Mapping) else block
    return {key: fields[key] for key in _EXTRAS if fields.get(key)}


def call_events(message: AIMessage) -> Iterator[Event]:
    """A `tool-call` event for each call that the graph can run."""
    signatures = message.additional_kwargs.get(_CALL_SIGNATURES, {})
    for call in message.tool_calls:
        id = call["id"]
        if id is not None:
            metadata = {"langchain": {"signature": signatures[id]}} if id in signatures else None
            head = {"type": "tool-call", "toolCallId": id, "toolName": call["name"]}
            yield head | {"input": call["args"], "providerMetadata": metadata}


def with_hosted_calls_wrapped(parts: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """UI parts, with a `custom` part around each hosted call that is to go back as it came.

    The conversion makes an ordinary call of any other.
    """
    reasoning = [_own(part, "providerMetadata") for part in parts if part["type"] == "reasoning"]
    seals = _seals(reasoning)
    ids = (own["block"].get("id") for own in reasoning if own["provider"] == "openai")
    if any(isinstance(id, str) and id not in seals for id in ids):
        return [*parts]  # OpenAI refuses a call's item without the reasoning that led to it.
    return [
        {"type": "custom", "kind": "langchain.call", "providerMetadata": {"langchain": {"call": part}}}
        if _hosted_blocks(part)
        else part
        for part in parts
    ]


def _hosted_blocks(part: Any) -> list[Block]:
    """The call and the result in a UI part, if the provider that ran it takes them back."""
    match part:
        case {
            "providerExecuted": True,
            "type": str(kind),
            "toolCallId": str(id),
            "input": dict(args),
            "state": "output-available" | "output-error" as state,
            "callProviderMetadata": {"langchain": {"provider": provider, "block": dict(call)}},
            "resultProviderMetadata": {"langchain": {"block": dict(result)}},
        }:
            name = kind.removeprefix("tool-")
            output = (part if state == "output-available" else result).get("output")
        case _:
            return []
    if not (
        provider == "anthropic"
        or (provider == "openai" and name in _OPENAI_WHOLE_CALLS)
        or (provider == "google_genai" and name == "code_interpreter")
    ):
        return []
    status = "success" if state == "output-available" else "error"
    head = {"type": "server_tool_result", "tool_call_id": id, "status": status, "extras": _extras(result)}
    return [
        {"type": "server_tool_call", "id": id, "name": name, "args": args, "extras": _extras(call)},
        head if output is None else head | {"output": output},
    ]


def _own(part: Mapping[str, Any], key: str = "providerOptions") -> dict[str, Any]:
    """What `Translator` has stored in a part. It always has a `provider` and a `block`."""
    match part.get(key):
        case {"langchain": {"block": dict()} as own}:
            return {"provider": None, **own}
        case {"langchain": dict(own)}:
            return {**own, "provider": None, "block": {}}
    return {"provider": None, "block": {}}


def _seals(stored: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """OpenAI's encrypted reasoning, by its id. Of the summaries that share it, only one has it."""
    seals = {}
    for own in stored:
        match own["block"]:
            case {"id": str(id), "extras": {"encrypted_content": str(seal)}} if seal:
                seals[id] = seal
    return seals


def ai_message(parts: Sequence[Mapping[str, Any]]) -> AIMessage:
    """The message for an assistant's parts. Its content is plain text, unless it has blocks to give back."""
    message = AIMessage("")
    blocks: list[Any] = []
    providers = []
    seals = _seals([*map(_own, parts)])
    for part in parts:
        own = _own(part)
        hosted = _hosted_blocks(own.get("call"))
        stored = _stored_block(part, seals, blocks)
        if hosted:
            blocks += hosted
            providers.append(_own(own["call"], "callProviderMetadata")["provider"])
        elif stored is not None:
            blocks.append(stored)
            providers.append(own["provider"])
        elif part["type"] in ("text", "file"):
            blocks.append({"type": "text", "text": part["text"] if "text" in part else _core.file_note(part)})
        elif part["type"] == "reasoning" and part["text"]:
            earlier = message.additional_kwargs.get("reasoning_content", "")
            message.additional_kwargs["reasoning_content"] = earlier + part["text"]
        elif part["type"] == "tool-call":
            id = part["toolCallId"]
            message.tool_calls.append(
                {"type": "tool_call", "id": id, "name": part["toolName"], "args": part["input"]}
            )
            blocks.append(dict(message.tool_calls[-1]))
            if "signature" in own:
                message.additional_kwargs.setdefault(_CALL_SIGNATURES, {})[id] = own["signature"]
    if providers:
        message.content = blocks
        message.response_metadata = {"output_version": "v1", "model_provider": providers[-1]}
    else:
        message.content = "".join(block.get("text", "") for block in blocks)
    return message


def _stored_block(part: Mapping[str, Any], seals: Mapping[str, str], before: Sequence[Block]) -> Block | None:
    own = _own(part)
    extras = _extras(own["block"])
    match part["type"], own["block"]:
        case "reasoning", {"value": {"type": "redacted_thinking", "data": str(data)}}:
            return {"type": "non_standard", "value": {"type": "redacted_thinking", "data": data}}
        # Without its seal, an id would be a way to fetch what the provider has stored.
        case "reasoning", {"id": str(id)} if id in seals:
            block = {"type": "reasoning", "id": id, "extras": {"encrypted_content": seals[id]}}
            return block | ({"reasoning": part["text"]} if part["text"] else {})
        case "reasoning", {"extras": {"signature": str(signature)}}:
            return {"type": "reasoning", "reasoning": part["text"], "extras": {"signature": signature}}
        case "reasoning", {"extras": {"redacted_content": str(data)}}:
            with suppress(ValueError):
                return {"type": "reasoning", "extras": {"redacted_content": b64decode(data)}}
        case "text", _:
            kept = {
                "annotations": _citations(own, before),
                "phase": extras.pop("phase", None),
                "extras": extras,
            }
            kept = {key: value for key, value in kept.items() if value}
            return {"type": "text", "text": part["text"], **kept} if kept else None
        # LangChain sends the signature only with an image in this form, and would fetch any other URL.
        case "file", {"extras": {"signature": str()}} if _is_inline_image(file_block(part)):
            image = {"type": "image_url", "image_url": {"url": part["data"]["url"]}, "extras": extras}
            return {"type": "non_standard", "value": image}
        case "file", {"extras": _} if own["provider"] != "openai":  # It takes none in the assistant's role.
            return file_block(part) | ({"extras": extras} if extras else {})
    return None


def _is_inline_image(block: Block) -> bool:
    return block["type"] == "image" and "base64" in block


def _citations(own: Mapping[str, Any], before: Sequence[Block]) -> list[Block]:
    given = own["block"].get("annotations")
    cited = [each for each in given if isinstance(each, dict)] if isinstance(given, list) else []
    if own["provider"] not in _REFUSE_LONE_CITATIONS:
        return cited
    has_search = any(block["type"] == "server_tool_result" for block in before)
    return [each for each in cited if has_search and "url" in each]


def file_block(part: Mapping[str, Any]) -> dict[str, Any]:
    """A file as one of LangChain's standard content blocks."""
    kind = part["mediaType"].partition("/")[0]
    block = {"type": kind if kind in ("image", "audio", "video") else "file", "mime_type": part["mediaType"]}
    if "filename" in part:
        block["extras"] = {"filename": part["filename"]}
    data = part["data"]
    if data["type"] == "reference":
        return block | {"file_id": next(iter(data["reference"].values()), "")}
    head, _, body = data["url"].partition(",")
    is_inline = head.startswith("data:") and head.endswith(";base64")
    return block | ({"base64": body} if is_inline else {"url": data["url"]})
