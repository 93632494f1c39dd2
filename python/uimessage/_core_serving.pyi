from collections.abc import Mapping, Sequence
from typing import Any, Self, final

from uimessage._request import Body, ChatRequest
from uimessage.types import UIMessage

BODY_BYTES: int

def check_body_size(size: int, limit: int) -> None: ...
def parse_request(
    body: Body, system_messages: bool, provider_references: bool, url_schemes: Sequence[str], max_bytes: int
) -> dict[str, Any]: ...
def apply_request(
    request: ChatRequest, stored: list[UIMessage], client_tools: Sequence[str] | None
) -> list[UIMessage]: ...

@final
class Replay:
    def __new__(cls, message: Mapping[str, Any], id: str, client_version: int) -> Self: ...
    def take_opening(self) -> bytes: ...
    def follow(self, piece: bytes) -> bytes: ...
