"""The parts of a stored reply as LangChain's content blocks again.

`_blocks.py` has stored what a provider needs back. The browser may have written that metadata, so a block is
built anew from known fields.
"""

from base64 import b64decode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any

from langchain_core.messages import AIMessage

from uimessage import _core
from uimessage.langgraph._blocks import CALL_SIGNATURES, Block, extras_of

_REFUSE_LONE_CITATIONS = ("anthropic", "bedrock", "bedrock_converse")
"""These take a citation only after its source. A search is stored, but not a document that the graph gave."""
_OPENAI_WHOLE_CALLS = ("web_search", "file_search", "remote_mcp", "mcp_list_tools")
"""The items of its other tools depend on things that OpenAI keeps, such as a container."""


def with_hosted_blocks(parts: Sequence[Mapping[str, Any]], *, goes_back: bool) -> list[Mapping[str, Any]]:
    """UI parts, in which each hosted call that is to go back as it came has its blocks under `whole`.

    The conversion puts such a result where it came, and makes an ordinary call of any other.
    """
    reasoning = [_own(part, "providerMetadata") for part in parts if part["type"] == "reasoning"]
    seals = _seals(reasoning)
    ids = (own["block"].get("id") for own in reasoning if own["provider"] == "openai")
    if any(isinstance(id, str) and id not in seals for id in ids):
        goes_back = False  # OpenAI refuses a call's item without the reasoning that led to it.
    return [
        _marked(part, _hosted_blocks(part) if goes_back else []) if part.get("providerExecuted") else part
        for part in parts
    ]


def _marked(part: Mapping[str, Any], blocks: Sequence[Block]) -> Mapping[str, Any]:
    marked = dict(part)
    for key, block in zip_longest(("callProviderMetadata", "resultProviderMetadata"), blocks):
        metadata = part.get(key)
        if isinstance(metadata, dict):
            marks = metadata.get("uimessage")
            marked[key] = metadata | {
                "uimessage": (marks if isinstance(marks, dict) else {}) | {"whole": block}
            }
    return marked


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
    head = {"type": "server_tool_result", "tool_call_id": id, "status": status, "extras": extras_of(result)}
    return [
        {"type": "server_tool_call", "id": id, "name": name, "args": args, "extras": extras_of(call)},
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
    metadata = [*map(_own, parts)]
    seals = _seals(metadata)
    for part, own in zip(parts, metadata, strict=True):
        stored = _stored_block(part, own, seals, blocks)
        if part["type"] == "tool-result" or part.get("providerExecuted"):
            blocks.append(part["providerOptions"]["uimessage"]["whole"])
            providers.append(own["provider"])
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
                message.additional_kwargs.setdefault(CALL_SIGNATURES, {})[id] = own["signature"]
    if providers:
        message.content = blocks
        message.response_metadata = {"output_version": "v1", "model_provider": providers[-1]}
    else:
        message.content = "".join(block.get("text", "") for block in blocks)
    return message


def _stored_block(
    part: Mapping[str, Any], own: Mapping[str, Any], seals: Mapping[str, str], before: Sequence[Block]
) -> Block | None:
    extras = extras_of(own["block"])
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
