from uimessage._headers import UI_MESSAGE_STREAM_HEADERS
from uimessage._request import ChatRequest, parse_chat_request
from uimessage._sigterm import abort_on_sigterm

__all__ = ["UI_MESSAGE_STREAM_HEADERS", "ChatRequest", "abort_on_sigterm", "parse_chat_request"]
