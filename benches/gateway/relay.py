"""The floor: copies bytes between the client's socket and the provider's, and reads none of them."""

import asyncio
import os
import socket
import sys
from urllib.parse import urlsplit

import uvloop

PROVIDER = urlsplit(os.environ["PROVIDER"])


class Forward(asyncio.Protocol):
    """Writes what it receives to `target`."""

    target: asyncio.Transport

    def data_received(self, data):
        self.target.write(data)


async def splice(client):
    """Join a client to the provider. Its request waits in the kernel until the provider has answered."""
    loop, from_client = asyncio.get_running_loop(), Forward()
    tls = PROVIDER.scheme == "https" or None
    from_client.target, from_provider = await loop.create_connection(
        Forward, PROVIDER.hostname, PROVIDER.port, ssl=tls
    )
    from_provider.target, _ = await loop.connect_accepted_socket(lambda: from_client, client)


async def main(port):
    with socket.create_server(("127.0.0.1", port), backlog=4096) as listener:
        listener.setblocking(False)
        async with asyncio.TaskGroup() as group:
            while True:
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                group.create_task(splice(client))


uvloop.run(main(int(sys.argv[1])))
