"""A stream that a test can hold half way."""

import asyncio

import uimessage as ui
from chat import turns


class Reply:
    """Says "one", waits for its gate, and says "two"."""

    def __init__(self, **options):
        self.gate, self.ends = asyncio.Event(), []
        self.stream = ui.create_ui_message_stream(self.execute, **{"on_end": self.save} | options)

    async def execute(self, writer):
        with writer.text() as text:
            text.write("one")
            await self.gate.wait()
            text.write("two")

    async def save(self, end):
        await turns()
        self.ends.append(end)
