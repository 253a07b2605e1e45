"""Every effect of a run is a request to its Host.

A request's `key` is stable: the step's number, `#N` from its second pass on, and a prefix for
each `each` element or sub-flow around it (`4.2/5#3`). A Host that answers a known key with the
same answer makes the interpreter take the same path again, which is all that resume is.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, Protocol

import msgspec

from agentctl.core.agent import AgentSpec
from agentctl.core.errors import Suspended
from agentctl.core.events import InterpreterEvent, Judgement, Notice, Outcome, Reply
from agentctl.core.model import Attachment
from agentctl.flow.plan import Checkpoint
from agentctl.flow.results import Result

REPAIR_SUFFIX = "+repair"
"""Ends the key of the call that asks again for an answer in the right form."""


class StepRequest(msgspec.Struct, frozen=True, kw_only=True):
    """The fields that agent calls and commands share."""

    key: str
    label: str
    var: str | None = None
    timeout: float | None = None
    retries: int = 0
    guarded: bool = False
    """Whether a guard will see a failure. If none will, a failure ends the run."""
    queue: str | None = None
    """The Temporal task queue that the step is pinned to. A local run ignores it."""
    worktree: str = ""
    """The key of the worktree that it works in. Empty for the run's own folder."""


class AgentCall(StepRequest, frozen=True, kw_only=True):
    agent: AgentSpec
    prompt: str
    model: str | None = None
    purpose: Literal["agent", "repair"] = "agent"
    schema: str = ""
    """The JSON Schema of the answer. The prompt states it too, so it is part of the digest."""
    session: str = ""
    """The name of its conversation, if later calls may go on with that."""
    after: str = ""
    """The call before it in that conversation: a key, or `RUN:KEY` in another run."""
    attachments: tuple[Attachment, ...] = ()


class CommandCall(StepRequest, frozen=True, kw_only=True):
    script: str
    shown: str
    """The command with its values inlined, for display."""


class AgentSelectionRequest(msgspec.Struct, frozen=True, kw_only=True):
    """A request to choose the agent for an `auto` step."""

    key: str
    task: str
    model: str | None
    fallback: AgentSpec
    """For a task that no agent fits."""
    model_picks: bool = False
    """A model chooses among the best matches."""


class JudgeRequest(msgspec.Struct, frozen=True, kw_only=True):
    """A question that a model answers by picking one of `options`."""

    key: str
    label: str
    prompt: str
    options: tuple[str, ...]
    evidence: str
    """The text being judged, shown to a person who has to decide in the model's place."""
    name: str = ""
    """As the flow wrote it: `if no issues`, `route {ticket}`."""
    model: str | None = None
    about: Result | None = None
    """The answer whose verdict is wanted."""


class ConfirmationRequest(msgspec.Struct, frozen=True, kw_only=True):
    """A request for a person to make a judgement. The reply's text is one of `options`."""

    key: str
    question: str
    options: tuple[str, ...]
    evidence: str


class CheckpointRequest(msgspec.Struct, frozen=True, kw_only=True):
    """A request for a person's reply at a checkpoint."""

    key: str
    node: Checkpoint
    file: str
    question: str
    recent: Sequence[Result]
    variables: Mapping[str, Result]


class WorktreeRequest(msgspec.Struct, frozen=True, kw_only=True):
    """A worktree for a group or a step. Other worktrees and snapshots are named by their keys."""

    key: str
    var: str | None
    guarded: bool
    merge: bool
    parent: str
    """The worktree around it. Empty for the run's own folder."""
    snapshot: str
    """What it starts from, in a parallel group. Empty for its parent as that is now."""
    earlier: tuple[str, ...]
    """Its lane's worktrees since the snapshot, whose changes it starts with."""
    worked_in_place: bool
    """It also starts with what steps have changed in the parent itself since the snapshot."""


class WorktreeOutcome(msgspec.Struct, frozen=True):
    branch: str = ""
    """Empty once the changes are merged."""
    diff: str = ""
    error: str | None = None


class WorktreeHost(Protocol):
    """Makes and merges worktrees."""

    async def snapshot(self, key: str, worktree: str) -> None:
        """Note a working folder's files as a parallel group begins."""

    async def open(self, request: WorktreeRequest) -> WorktreeOutcome: ...

    async def close(self, request: WorktreeRequest, *, passed: bool) -> WorktreeOutcome:
        """Merge its changes if it passed and the request says so; else keep them on its branch."""


class Host(Protocol):
    """Performs the interpreter's effects: agent calls, commands, judgements and human input."""

    @property
    def worktrees(self) -> WorktreeHost: ...

    async def call_agent(self, call: AgentCall) -> Outcome: ...

    async def choose_agent(self, request: AgentSelectionRequest) -> AgentSpec: ...

    async def run_command(self, command: CommandCall) -> Outcome: ...

    async def judge(self, question: JudgeRequest) -> Judgement: ...

    async def ask(self, request: CheckpointRequest | ConfirmationRequest) -> Reply:
        """Ask a person. Raises `Paused` when nobody can answer now."""

    def note(self, event: InterpreterEvent | Notice) -> None:
        """Record a decision of the interpreter. A replay reports it again."""


class Paused(Suspended):
    """This lane cannot continue until the run is resumed."""


class Halted(Exception):
    """Fails the run regardless of guards. `redo` has the keys that a resume must run again."""

    def __init__(self, message: str, redo: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.redo = redo
