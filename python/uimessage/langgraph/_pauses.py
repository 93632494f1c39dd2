"""Where a run of a graph waits for the user: the decisions at its start, and the requests at its end."""

from collections.abc import Sequence

from langgraph.types import Interrupt

from uimessage import _core
from uimessage._models.relay import Chunk
from uimessage._streams.calls import carry_call, declare_call, outward, release_call
from uimessage._streams.scope import Scope
from uimessage._streams.settings import generate_id
from uimessage.langgraph import _interrupts as interrupts
from uimessage.langgraph._steps import Steps

NOT_RESUMED = "The graph was not waiting for this approval, or gave no result. The tool may have run."
PAUSED = "interrupt_before and interrupt_after cannot ask the user about a call; use interrupt() instead"


class Pauses:
    def __init__(self, scope: Scope, steps: Steps) -> None:
        self.carried: dict[str, bool] = {}
        """The calls of an earlier reply that go on, and whether each is in the last step of its message."""
        self._scope = scope
        self._steps = steps
        self._write = scope.inlet.write
        self._requests: dict[str, interrupts.ApprovalRequest] = {}
        self._undecided: set[str] = set()
        """The approvals that an earlier reply asked for, and that have no decision yet."""
        self._is_at_breakpoint = False

    @property
    def is_waiting(self) -> bool:
        return bool(self._requests) or self._is_at_breakpoint

    def confirm_decisions(self) -> None:
        """Confirm the decisions in the message that the reply continues."""
        pending = _pending_calls(self._scope)
        approvals = [each["approval"] for each in pending if each["approval"]]
        self._undecided = {approval["id"] for approval in approvals if "approved" not in approval}
        if not any("approved" in approval and interrupts.is_ours(approval) for approval in approvals):
            return
        denials = interrupts.denials_by_stand_ins(pending)
        for each in pending:
            id = each["call"]["toolCallId"]
            approval = each["approval"]
            if approval and approval["id"] in self._undecided:
                continue
            carry_call(self._scope, each["call"])
            if id in denials:
                decided = {"approvalId": generate_id()}
                self._write(
                    decided | {"type": "tool-approval-request", "toolCallId": id, "isAutomatic": True}
                )
                self._write(
                    decided | {"type": "tool-approval-response", "approved": False, "reason": denials[id]}
                )
            if id in denials or (approval and not approval["approved"]):
                self._write({"type": "tool-output-denied", "toolCallId": id})
            elif interrupts.is_stand_in(each["call"]):
                self._write({"type": "tool-output-available", "toolCallId": id, "output": {"approved": True}})
            elif "providerExecuted" not in each["call"]:
                declare_call(self._scope, id, on_server=True, is_approved=approval is not None)
                self.carried[id] = each["in_last_step"]

    def add(self, raised: Sequence[Interrupt]) -> None:
        """Note the interrupts of an update. One with none is a pause before or after a node."""
        self._is_at_breakpoint |= not raised
        for interrupt in raised:
            self._requests |= {each.approval_id: each for each in interrupts.requests_of(interrupt)}

    def finish(self) -> bool:
        """Ask the user, and leave the open calls pending. Says whether the reply waits for the browser."""
        requests = [each for id, each in self._requests.items() if id not in self._undecided]
        if requests:
            self._ask(requests)
        if not self._requests:
            self._scope.inlet.close_approved_calls(NOT_RESUMED)
        left = open_calls(self._scope)  # Each waits for an interrupt's answer, or is left to the browser.
        if left and self._is_at_breakpoint and not self._requests:
            raise _core.UIMessageError(PAUSED)
        for id in left:
            release_call(self._scope, id)
        return bool(self._requests or left)

    def _ask(self, requests: Sequence[interrupts.ApprovalRequest]) -> None:
        """Put each request on its call, or else on a call of its own in a new step.

        `useChat` sends decisions by itself only if every call of the last step has a decision or a result.
        """
        steps = self._steps
        in_last_step = (
            steps.open_calls(steps.wanted) if steps.has_step else [*filter(self.carried.get, self.carried)]
        )
        ids = interrupts.calls_asked_about(requests, [*open_calls(self._scope).values()])
        if ids is None or not set(ids).issubset(in_last_step):
            steps.start_step()
            ids = [interrupts.STAND_IN_PREFIX + generate_id() for _ in requests]
            for id, request in zip(ids, requests, strict=True):
                self._write(call_chunk(id, "interrupt", request.value) | {"dynamic": True})
        for id, request in zip(ids, requests, strict=True):
            chunk = {"type": "tool-approval-request", "approvalId": request.approval_id, "toolCallId": id}
            self._write(chunk | {"approvalDescriptor": request.value, "reason": request.reason})


def open_calls(scope: Scope) -> dict[str, Chunk]:
    """The `tool-input-available` chunk of each call that the graph is still to run."""
    return {each["call"]["toolCallId"]: each["call"] for each in scope.inlet.open_calls()}


def call_chunk(id: str, name: str, input: object) -> Chunk:
    return {"type": "tool-input-available", "toolCallId": id, "toolName": name, "input": input}


def _pending_calls(scope: Scope) -> Sequence["_core.PendingCall"]:
    """The calls with no result in the message that the reply continues, here or in a stream that reads it."""
    drafts = (each.settings.draft for each in outward(scope))
    return next((draft.pending_calls() for draft in drafts if draft.continues), ())
