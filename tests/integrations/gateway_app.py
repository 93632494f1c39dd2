"""examples/gateway.py behind what stands for its authenticating proxy."""

import gateway


async def app(scope, receive, send):
    if scope["type"] == "http":
        scope["headers"].append((b"x-tenant", b"acme"))
    await gateway.app(scope, receive, send)
