"""Holds a request against the parameter types of the vendor's SDK. A key that they lack is a fault too."""

from collections.abc import Iterable
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming as BetaMessageParams
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from typing_extensions import NotRequired, Required, get_type_hints, is_typeddict  # noqa: UP035

PARAMS = {
    "openai-chat": CompletionCreateParamsStreaming,
    "openai-responses": ResponseCreateParamsStreaming,
    "anthropic": MessageCreateParamsStreaming | BetaMessageParams,
}


def fits(value, hint):
    """pydantic will not do: it checks an `Iterable` lazily, so any list fits any member of a union."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hasattr(hint, "__metadata__") or origin in (Required, NotRequired):
        return fits(value, arguments[0])
    if hasattr(hint, "__value__"):
        return fits(value, hint.__value__)
    if origin in (Union, UnionType):
        return any(fits(value, member) for member in arguments)
    if origin is Literal:
        return value in arguments
    if is_typeddict(hint):
        fields = get_type_hints(hint, include_extras=True)
        required = {key for key, field in fields.items() if get_origin(field) is Required}
        if not (isinstance(value, dict) and required <= value.keys() <= fields.keys()):
            return False
        return all(fits(item, fields[key]) for key, item in value.items())
    if origin is dict:
        return isinstance(value, dict) and all(fits(item, arguments[1]) for item in value.values())
    if origin is not None:
        return (
            issubclass(origin, Iterable)
            and isinstance(value, list)
            and all(fits(item, arguments[0]) for item in value)
        )
    return hint is Any or isinstance(value, (int, float) if hint is float else hint)


def is_valid(format, request):
    needed = {"model": "m", "stream": True} | ({"max_tokens": 1} if format == "anthropic" else {})
    if format == "openai-chat":
        # A dialect's field, which goes only to a server that sent it.
        plain = [{key: m[key] for key in m.keys() - {"reasoning_content"}} for m in request["messages"]]
        request = request | {"messages": plain}
    return fits(needed | request, PARAMS[format])
