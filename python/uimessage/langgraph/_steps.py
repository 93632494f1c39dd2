"""Lays a graph's messages out as the steps of a reply.

A model's words stream before it is known whether the graph keeps them, and a later node may change the last
message. Only the last step can be taken back, by `reset-step`. So a step ends only when all of its messages
are kept, and a further one is kept or their tools have run. Until then further messages join it. Whenever the
last step differs from what is `wanted`, it is reset and sent again.

Clients before version 7 have no `reset-step`, so they are sent a message only once it is certain: when a tool
has answered it, a later message is kept, or the graph has ended. The application may also promise one.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from uimessage import _core
from uimessage._models.model import Response
from uimessage._models.relay import Chunk, Relay, flow
from uimessage._models.steps import Step
from uimessage._models.usage import total
from uimessage._streams.calls import declare_call, outward
from uimessage.langgraph._blocks import Event, call_events
from uimessage.langgraph._message import GraphMessage


@dataclass(slots=True)
class _Progress:
    """How much of a message the reply has."""

    events: int = 0
    is_whole: bool = False
    call_ids: dict[str, str] = field(default_factory=dict)
    """The reply's id for each of the graph's. They differ if another model of the reply had used it."""


class Steps:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._transcoder = relay.transcoder
        self._inlet = relay.scope.inlet
        self.can_reset = all(each.root.settings.client_version >= 7 for each in outward(relay.scope))
        self.wanted: list[GraphMessage] = []
        """The messages that are to be shown, from the start of the last step on."""
        self.is_stale = False
        """A message has changed since it was shown."""
        self.has_step = False
        self._shown: list[GraphMessage] = []
        """The messages in the last step."""
        self._data: dict[object, tuple[GraphMessage | None, Chunk]] = {}
        """For each data part of the last step, the message that it follows and its latest chunk."""
        self._progress: dict[GraphMessage, _Progress] = {}
        self._first_step = 0
        """Where the last step begins in the log."""

    def has_sent(self, message: GraphMessage) -> bool:
        """Whether the reply has the whole of a message."""
        return message in self._progress and self._progress[message].is_whole

    def arrange(self, *, is_last: bool = False) -> None:
        """Make the reply show what is wanted, up to the first message that is still being written."""
        shown = self._shown
        self.wanted = [each for each in self.wanted if each in shown or not self.has_sent(each)]
        is_crowded = len(shown) > 1 and _has_step_of_its_own(shown[0], shown[1])
        is_wrong = self.is_stale or is_crowded or shown != self.wanted[: len(shown)]
        data = self._reset() if is_wrong and self.can_reset else {}
        self.is_stale = False
        for before in [each for each in data if each not in self.wanted]:
            self._send_data(data.pop(before))
        for message in [*self.wanted] if self.can_reset else self._certain(is_last):
            self.show(message)
            self._send_data(data.pop(message, ()))
            if message.final is None:
                break
        for chunks in data.values():
            self._send_data(chunks)

    def _certain(self, is_last: bool) -> list[GraphMessage]:
        """The wanted messages that will not have to be taken back."""
        if is_last:
            return [*self.wanted]
        certain = [each for each in self.wanted if each.is_kept or each.is_promised]
        if certain and not (certain[-1].is_promised or certain[-1].results):
            certain.pop()  # The next node may change it.
        return certain

    def is_shown(self, message: GraphMessage) -> bool:
        return message in self._shown

    def is_streaming(self, message: GraphMessage) -> bool:
        """Whether more of a message only has to be sent, since it is in its place at the end."""
        return self._shown[-1:] == self.wanted[-1:] == [message]

    def open_calls(self, messages: Iterable[GraphMessage]) -> list[str]:
        """The reply's ids for the calls of these messages that are still to run."""
        ids = (
            id for each in messages if each in self._progress for id in self._progress[each].call_ids.values()
        )
        return [*filter(self._inlet.channel.is_open, ids)]

    def add_data(self, chunk: Chunk) -> None:
        self._inlet.write(chunk)
        if not chunk.get("transient"):
            key = object() if chunk.get("id") is None else (chunk["type"], chunk["id"])
            before, _ = self._data.get(key) or (self._shown[-1] if self._shown else None, None)
            self._data[key] = before, chunk

    def add_result(self, message: GraphMessage, result: Chunk, *, replaces: bool = False) -> None:
        """Send a result, if the reply has its call."""
        id = self._progress.get(message, _Progress()).call_ids.get(result["toolCallId"])
        if id is not None and (replaces or self._inlet.channel.is_open(id)):
            write = self._transcoder.write if self._shown[-1:] == [message] else self._inlet.write
            write(result | {"toolCallId": id})

    def start_step(self) -> None:
        """Start a step, unless the last one has no message."""
        if self.has_step and not self._shown:
            return
        self._end_response()
        self.finish_step()
        self.wanted = [each for each in self.wanted if not self.has_sent(each)]
        self._shown = []
        self._data = {}
        self._first_step = len(self._relay.log.done)
        self.has_step = True
        self._inlet.write({"type": "start-step"})

    def finish_step(self) -> None:
        if self.has_step:
            steps = self._relay.log.steps()[self._first_step :]
            reason = steps[-1].finish_reason if steps else "stop"
            self._relay.finish_step(reason or "other", total(step.usage for step in steps))

    def close(self, messages: Iterable[GraphMessage]) -> None:
        """End the log. What the messages cost that are not in the reply is added to its last step."""
        log = self._relay.log
        log.settle()
        unseen = total(each.usage for each in messages if not self.has_sent(each))
        if unseen.total_tokens:
            last = log.done.pop() if log.done else Step(total(()), None, None, None, "stop")
            log.done.append(replace(last, usage=total([last.usage, unseen])))

    def _send_data(self, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            self.add_data(chunk)

    def _reset(self) -> dict[GraphMessage | None, list[Chunk]]:
        """Take back the last step, and give its data parts by the message that they followed."""
        data: dict[GraphMessage | None, list[Chunk]] = {}
        for before, chunk in self._data.values():
            data.setdefault(before, []).append(chunk)
        self._transcoder.forget()
        self._transcoder.clear_transcript()
        self._inlet.write({"type": "reset-step"})
        self._relay.log.live = None
        del self._relay.log.done[self._first_step :]
        for message in self._shown:
            del self._progress[message]
        self._shown = []
        self._data = {}
        return data

    def _end_response(self) -> None:
        if self._shown and not self._progress[self._shown[-1]].is_whole:
            self._transcoder.abandon()
        self._relay.log.settle()
        self._transcoder.clear_transcript()

    def show(self, message: GraphMessage) -> None:
        """Send what the reply lacks of a message."""
        progress = self._progress.get(message) or _Progress()
        if progress.is_whole:
            return
        if self._shown[-1:] != [message]:
            if (
                self.can_reset
                and self._shown
                and not _has_step_of_its_own(self._shown[0], [*self._shown, message][1])
            ):
                self._end_response()
            else:
                self.start_step()
            # With no reset, another message may have cut this one in two. Its calls then follow whole.
            message.events[progress.events :] = [
                event
                for event in message.events[progress.events :]
                if not (progress.events and event["type"].startswith("tool-input"))
            ]
            self._shown.append(message)
            self._progress[message] = progress
            hosted_calls = self._transcoder.carry_hosted_calls()
            self._relay.begin(Response(flow(()), "neutral"), message.began_at, hosted_calls)
            self._transcoder.join_step()
        for event in message.events[progress.events :]:
            # A result may be for a call that the reply lacks.
            if event["type"] != "tool-result" or event["toolCallId"] in self._inlet.channel.hosted_calls():
                self._feed(event)
        progress.events = len(message.events)
        if message.final is not None:
            self._finish(message, progress)

    def _finish(self, message: GraphMessage, progress: _Progress) -> None:
        assert message.final is not None
        assert self._relay.log.live is not None
        for event in call_events(message.final):
            for call in self._feed(event):
                progress.call_ids[event["toolCallId"]] = call["toolCallId"]
                declare_call(self._relay.scope, call["toolCallId"], on_server=True)
                self._transcoder.write(call)
        self._feed(message.finish_event())
        self._transcoder.close()
        for call in self._feed(None):  # It was begun, and the graph cannot run it.
            self._transcoder.write({"errorText": "Invalid input."} | call | {"type": "tool-input-error"})
        progress.is_whole = True
        self._relay.log.live.stop_clock()
        for result in message.results.values():
            self.add_result(message, result)

    def _feed(self, event: Event | None) -> list[Chunk]:
        """Send an event, and give the calls that it ends."""
        calls: list[Chunk] = []
        ended = self._transcoder.feed(b"" if event is None else b"data: %s\n\n" % _core.dumps(event))
        while ended is not None:
            calls += ended
            ended = self._transcoder.feed(b"")
        return calls


def _has_step_of_its_own(message: GraphMessage, following: GraphMessage) -> bool:
    """Whether a message can no longer be taken back, given the one after it."""
    return message.is_kept and (following.is_kept or bool(message.results))
