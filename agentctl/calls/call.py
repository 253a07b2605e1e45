"""The input and the result of a call."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import msgspec

from agentctl.calls.observer import CallObserver
from agentctl.calls.progress import StepProgress
from agentctl.core.agent import AgentSpec
from agentctl.core.events import Callee, Outcome, Purpose, StepFinished, StepStarted
from agentctl.core.guards import NO_GUARDS, Guards
from agentctl.core.model import Attachment, Message, Usage
from agentctl.core.settings import Limits
from agentctl.models.selection import ModelChoice
from agentctl.runtime.deadline import Deadline
from agentctl.runtime.workflow import Member


class StepInfo(msgspec.Struct, frozen=True):
    """How a call appears in its events. The defaults suit a call outside a flow."""

    label: str
    key: str = "1"
    purpose: Purpose = "agent"
    digest: str = ""
    edit_digest: str = ""
    """Identifies the text of a retry that a person has edited."""
    shown: str | None = None
    """The text for the log, if it differs from the text that is sent."""
    is_last_attempt: bool = True
    options: tuple[str, ...] = ()
    """The answers that a judge may give."""
    session: str = ""
    after: str = ""
    """The step before it in its conversation."""


class Script(msgspec.Struct, kw_only=True):
    """A flow's `Bash` step."""

    text: str
    step: StepInfo
    observer: CallObserver
    folder: Path | None = None
    """The working folder. The default is the workspace."""
    timeout: float | None = None
    """Overrides the timeouts of the flags, the agent and the settings."""

    def started_event(self) -> StepStarted:
        step = self.step
        shown = self.text if step.shown is None else step.shown
        digest = step.digest + step.edit_digest
        return StepStarted(step.key, step.purpose, step.label, shown, digest=digest)

    def result(
        self, outcome: Outcome, usage: Usage | None = None, *, halts: bool = False
    ) -> "CallResult":
        step = self.step
        event = StepFinished(step.key, step.purpose, step.label, step.digest, outcome, usage=usage)
        event.final = step.is_last_attempt and not halts
        return CallResult(event, halts)


class Parent(msgspec.Struct, frozen=True):
    """A call that waits for its child."""

    call: "Call"
    member: Member
    deadline: Deadline


class Call(Script, kw_only=True):
    """One prompt (`text`) for one agent."""

    agent: AgentSpec
    model: ModelChoice
    messages: Sequence[Message] = ()
    """The conversation so far."""
    attachments: Sequence[Attachment] = ()
    """The images and PDFs that come with the prompt."""
    restricted: AgentSpec | None = None
    """The agent with fewer tools. It runs in `agent`'s place, and `agent` gets the credit."""
    guards: Guards = NO_GUARDS
    """Those that it inherits from the call that delegates to it."""
    progress: StepProgress = msgspec.field(default_factory=StepProgress)
    """What an interrupted attempt had done. It is replayed, not repeated."""
    default_limits: Limits | None = None
    """Used where the flags, the agent and the settings set no limit."""
    member: Member | None = None
    """The `Agent` object that makes the call. Without one, the caller tracks the agent itself."""
    payer: Member | None = None
    """An actor whose usage and budget also count this call."""
    parent: Parent | None = None
    """The call whose Agent tool made this one."""
    limits: Limits | None = None
    """Replaces the limits that the flags, the agent and the settings would give."""
    schema: str | None = None
    """Set by a caller that asks for the schema and validates the answer itself, as a flow does.
    With None, the `AgentCaller` holds the answer to the agent's own schema."""

    @property
    def callers(self) -> list[Parent]:
        """The calls above this one, the nearest first."""
        return [self.parent, *self.parent.call.callers] if self.parent else []

    @property
    def callee(self) -> Callee | None:
        """The agent whose statistics count the call. A judge has none."""
        return None if self.step.purpose == "judge" else callee_of(self.agent)

    def started_event(self) -> StepStarted:
        event, callee = Script.started_event(self), self.callee
        event.model, event.agent = self.model.ref, callee.id if callee else None
        event.continues, event.delegated = bool(self.progress.turns), self.model.delegates
        event.session, event.after = self.step.session, self.step.after
        event.attachments = list(self.attachments)
        return event

    def result(
        self, outcome: Outcome, usage: Usage | None = None, *, halts: bool = False
    ) -> "CallResult":
        if usage and self.progress.unbilled:
            usage = Usage.total([*self.progress.unbilled, usage])
        result = Script.result(self, outcome, usage, halts=halts)
        result.event.agent, result.event.model = self.callee, self.model.ref
        return result


class CallResult(msgspec.Struct):
    """How a call went. A failed call is a result, not an exception."""

    event: StepFinished
    halts: bool = False
    """Every further call would fail in the same way."""
    timed_out: bool = False

    @property
    def outcome(self) -> Outcome:
        return self.event.outcome

    @property
    def usage(self) -> Usage:
        return self.event.usage or Usage()


@lru_cache(maxsize=1024)
def callee_of(agent: AgentSpec) -> Callee:
    """The agent's identity in events. Cached, since a version hashes the whole definition."""
    return Callee(agent.id, agent.kind, agent.version)
