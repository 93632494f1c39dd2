"""Relays a captured UI message stream as a gateway would, and prints the message and its model messages.

usage: python examples/relay.py FILE.ui.sse
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from pathlib import Path

import uimessage as ui


async def upstream(path: Path) -> AsyncIterator[bytes]:
    with path.open("rb") as file:
        while piece := file.read(4096):
            yield piece


async def main(path: Path) -> str | None:
    ends: list[ui.EndEvent] = []
    stream = ui.create_ui_message_stream(
        lambda writer: writer.merge(ui.from_sse(upstream(path))), on_end=ends.append, on_error=str
    )
    async for _ in stream.sse():
        pass  # A gateway would send these bytes to its client.
    [end] = ends
    result = {"message": end.response_message, "modelMessages": ui.convert_to_model_messages(end.messages)}
    print(json.dumps(result, indent=2, ensure_ascii=False))
    return f"{path}: {end.outcome.error}" if end.outcome.error else None


if __name__ == "__main__":
    sys.exit(asyncio.run(main(Path(sys.argv[1]))) if len(sys.argv) == 2 else __doc__)
