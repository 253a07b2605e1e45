"""The contract between a call and a model back end.

A back end gets a `Request` and returns an `Answer`. It passes the `Gate` before it spends money,
and tools ask the `Supervisor` before they touch the machine.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, Protocol

import msgspec

from agentctl.core.agent import Effort
from agentctl.core.errors import AgentctlError
from agentctl.core.hooks import CallHooks

PDF = "application/pdf"


class Usage(msgspec.Struct, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """US dollars; None when the model's price is unknown."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @classmethod
    def total(cls, usages: Sequence["Usage"]) -> "Usage":
        """The cost is unknown if any part's is."""
        costs = [usage.cost for usage in usages]
        return cls(
            sum(usage.input_tokens for usage in usages),
            sum(usage.output_tokens for usage in usages),
            None if None in costs else sum(cost or 0.0 for cost in costs),
        )


class Attachment(msgspec.Struct, frozen=True):
    """An image or a PDF that comes with a prompt or a tool's result."""

    media_type: str
    data: str
    """In base64."""
    tokens: int
    """A high estimate of its input tokens."""
    text: str = ""
    """Its text, for a model that cannot take the file."""

    def substitute(self, reason: str) -> str:
        """What the model reads where the file is not sent."""
        note = f"The {'PDF' if self.media_type == PDF else 'image'} cannot be shown: {reason}."
        return f"[{note} Its text follows.]\n{self.text}" if self.text else f"[{note}]"


def files_not_taken(model: str) -> str:
    """The warning for a prompt's attachment that is replaced by its `substitute`."""
    return (
        f"{model} does not take an attached file. It gets a note in its place, with a PDF's text."
    )


class ToolResult(msgspec.Struct, frozen=True):
    text: str
    ok: bool = True
    memo: dict[str, str] = {}
    """State that the toolbox needs when this result is replayed. The model never sees it."""
    attachments: tuple[Attachment, ...] = ()
    instructions: str = ""
    """The end of `text`, if that must stay in the context when the rest is cleared."""


class ToolDefinition(msgspec.Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]
    """JSON Schema of the arguments."""


class Toolbox(Protocol):
    """The tools of one agent."""

    @property
    def definitions(self) -> Sequence[ToolDefinition]: ...

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Run a tool. A bad call, or one to a tool not on offer, gives a result that is not ok."""


class EarlierCompaction(msgspec.Struct, frozen=True):
    """How the conversation before a step's prompt is shortened."""

    cleared: int = 0
    """The tool results of this many messages, from the first, are cleared."""
    summarized: int = 0
    """This many messages, from the first, are replaced by `summary`."""
    summary: str = ""


class Compaction(msgspec.Struct, frozen=True):
    """How a step's history is shortened from now on. It replaces any earlier compaction."""

    turn: int = 0
    """How many turns the history had."""
    cleared: int = 0
    """The tool results of this many turns, from the first, are cleared."""
    summarized: int = 0
    """This many turns, from the first, are replaced by `summary`."""
    summary: str = ""
    result_limit: int | None = None
    """The characters to which each result of the latest turn is shortened."""
    window_found: int | None = None
    """The context window, if it was learnt from an error."""
    tokens_before: int = 0
    tokens_after: int = 0
    """Both are estimates."""
    earlier: EarlierCompaction | None = None


class Turn(msgspec.Struct, frozen=True, omit_defaults=True):
    """A finished request that did not end its step, or a compaction."""

    reply: dict[str, Any]
    """JSON, in the back end's own form."""
    usage: Usage
    compaction: Compaction | None = None
    """If it is set, `reply` is empty and `usage` is that of the summary, if one was written."""


class ToolUse(msgspec.Struct, frozen=True, omit_defaults=True):
    """A tool call in an earlier conversation, with its result."""

    name: str
    arguments: dict[str, Any]
    result: str
    ok: bool = True
    attachments: list[Attachment] = []


class Message(msgspec.Struct, frozen=True, omit_defaults=True):
    """One message of an earlier conversation."""

    role: Literal["user", "assistant"]
    text: str
    attachments: list[Attachment] = []
    tool_uses: list[ToolUse] = []
    earlier: EarlierCompaction | None = None
    """Of a prompt: how its step shortened the messages before it, which a later step may reuse."""


class Delegation(msgspec.Struct, frozen=True, kw_only=True):
    """What a back end with tools of its own needs in place of the toolbox."""

    tools: tuple[str, ...] | None
    """None stands for every tool."""
    disallowed_tools: tuple[str, ...]
    rules: Callable[[], Sequence[str]]
    """The run's `--allow` rules as they stand now."""
    root: str
    extra_dirs: tuple[str, ...]
    ask: tuple[str, ...] = ()
    """The rules for calls that a person must approve."""
    read_only_dirs: tuple[str, ...] = ()
    """The folders of its skills, as real paths."""


NO_DELEGATION = Delegation(tools=(), disallowed_tools=(), rules=tuple, root="", extra_dirs=())
"""For a back end that uses the toolbox."""


class Request(msgspec.Struct, frozen=True, kw_only=True):
    system: str
    messages: Sequence[Message] = ()
    """The conversation before `prompt`."""
    prompt: str
    attachments: Sequence[Attachment] = ()
    """The images and PDFs that come with `prompt`."""
    toolbox: Toolbox
    max_tokens: int | None = None
    """Cap on one answer; None takes the model's default."""
    max_turns: int
    on_text: Callable[[str], None]
    """Receives the answer piece by piece while it is written."""
    on_wait: Callable[[str], None] = lambda cause: None
    """Told what the call starts to wait for, as in "waiting for ...", and "" when that has come."""
    gate: "Gate"
    supervisor: "Supervisor"
    turns: Sequence[Turn]
    """What `on_turn` received before the step was interrupted. They are not requested again."""
    on_turn: Callable[[Turn], None]
    """Receives each response that calls tools, before they run."""
    delegation: Delegation
    hooks: CallHooks | None = None
    effort: Effort | None = None
    temperature: float | None = None
    web_search: bool = False
    """Whether the provider's own search may run, with no further check."""
    schema: str = ""
    """The JSON Schema of the answer, for a back end that can hold a model to it."""


class Answer(msgspec.Struct, frozen=True):
    text: str
    usage: Usage


class Model(Protocol):
    async def answer(self, request: Request) -> Answer:
        """Run the tool loop to its end. Anything short of a whole answer raises `ModelError`."""


class ModelError(AgentctlError):
    """A call gave no usable answer. `usage` is what it cost all the same."""

    def __init__(
        self,
        message: str,
        hint: str | None = None,
        *,
        usage: Usage | None = None,
        partial: str = "",
        halts: bool = False,
        restart: bool = False,
        outage: bool = False,
    ) -> None:
        super().__init__(message, hint)
        self.usage = usage or Usage(cost=0.0)
        self.partial = partial
        # True when every further call would fail the same way: a bad key, no quota, no server.
        self.halts = halts
        # True when going on from the same turns can never help.
        self.restart = restart
        # True when the provider is at fault and not the request, though a later call may work.
        self.outage = outage


class StoppedByHook(ModelError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"A hook stopped the agent: {reason or 'no reason given'}", restart=True)


class PermissionRequest(msgspec.Struct, frozen=True):
    """Something that an agent may do only with permission."""

    tool: str
    subject: str
    """A path, a command, an address or a server, as a rule would name it."""
    rule: str
    """The `--allow` rule that covers this and its like; it is what "always" grants."""
    preview: str = ""
    """A diff, or whatever else a person needs to see in order to decide."""
    caution: str = ""
    ask_reason: str = ""
    """Why a person must decide, whatever the allow rules say. `rule` is then empty if the call
    would otherwise need no permission."""


WEB_SEARCH = PermissionRequest("WebSearch", "", "WebSearch")


class ToolIntent(msgspec.Struct, frozen=True):
    """A tool's effect that is about to happen."""

    evidence: dict[str, Any] = {}
    """Lets the tool tell, after a crash, whether it did."""


class Supervisor(Protocol):
    """What tools ask of their step. `permit` and `ask_user` raise if the run pauses."""

    async def permit(self, request: PermissionRequest) -> bool:
        """Whether the run's rules, or else a person, allow it."""

    async def ask_user(self, question: str) -> str | None:
        """None when the person declines to answer."""

    def running_command(self) -> AbstractAsyncContextManager[None]:
        """Wraps a program that may change any file, so that its changes can be undone."""

    def editing(self, path: str) -> AbstractAsyncContextManager[None]:
        """Wraps a change to one path, so that it can be shown and undone."""

    def intend(self, intent: ToolIntent) -> None:
        """Call just before an effect. When this returns, the intent is on disk."""

    def tool_ran(self, name: str, arguments: dict[str, Any], result: ToolResult) -> None:
        """Reports a call that a back end with tools of its own has made."""


class Reservation(Protocol):
    """One admitted request. Unless it is settled, it is charged all that it reserved."""

    @property
    def dollars(self) -> float | None:
        """For an open-ended request, the most that it may spend; None for no limit."""

    @property
    def extra_output_tokens(self) -> int:
        """How much output is reserved on top of the worst case that `admit` was given."""

    def settle(self, usage: Usage) -> None:
        """Report the real usage. A request that the provider rejected has no tokens."""

    def overloaded(self, wait: float) -> None:
        """The provider answered 429 or 5xx: send it fewer at once, and none for `wait` seconds."""


class Gate(Protocol):
    """Admits each request to a model. `admit` raises if the run pauses."""

    @property
    def has_budget(self) -> bool:
        """If so, each request needs a cap on its output, and `admit` a true worst case."""

    @property
    def attempts(self) -> int | None:
        """How often a request is tried in all; None leaves it to the back end."""

    async def back_off(self, seconds: float) -> None:
        """Wait before a retry."""

    def admit(
        self, worst: Usage | None, extra: Usage | None = None
    ) -> AbstractAsyncContextManager[Reservation]:
        """Wait for the rate, and reserve `worst`. None reserves all that is left of the budget.

        `extra` is further output, of which as much is reserved as the budget can spare.
        """
