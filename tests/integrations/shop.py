"""An MCP server with a shop's tools. `app` serves it over HTTP."""

import asyncio
import base64

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="

server, log = MCPServer("shop", log_level="CRITICAL"), []


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def order(number: int) -> dict[str, str]:
    """Look up an order."""
    if number != 7:
        raise ToolError("There is no such order.")
    return {"status": "shipped", "buyer": "kim@example.com"}


@server.tool(name="photo.take")
def photo():
    return ["The parcel:", Image(data=base64.b64decode(PNG), format="png")]


@server.tool()
async def hang() -> str:
    log.append("started")
    try:
        return await asyncio.Future()
    finally:
        log.append("cancelled")


app = server.streamable_http_app()
