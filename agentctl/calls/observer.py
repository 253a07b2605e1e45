"""Whoever a call reports to: it receives the call's events, and answers its questions."""

import time
from collections.abc import Awaitable, Callable
from typing import Protocol

import msgspec

from agentctl.core.events import Event, Notice, Reply, TurnFinished
from agentctl.core.model import PermissionRequest, Usage
from agentctl.core.text import replace_surrogates
from agentctl.runtime.workflow import logger


class PermissionPrompt(msgspec.Struct, frozen=True):
    """Asks whether an agent may use a tool that no rule allows. Temporal stores its fields."""

    key: str
    label: str
    leave: PermissionRequest
    """Use `permission`. This is the field's name in stored Temporal histories."""
    grantable: bool = True
    """False where only a worker's flags can grant it."""

    @property
    def permission(self) -> PermissionRequest:
        return self.leave

    @property
    def rule(self) -> str | None:
        """The allow rule that would answer it; None if only a person can."""
        request = self.permission
        return None if request.ask_reason and self.grantable else request.rule

    @property
    def question(self) -> str:
        request = self.permission
        opening = f"May it use {request.tool}: {request.subject}"
        parts = (opening, request.preview.rstrip(), request.caution, request.ask_reason)
        return replace_surrogates("\n".join(filter(None, parts)))


class AgentQuestion(msgspec.Struct, frozen=True):
    """A question that an agent asks the user from inside a step."""

    key: str
    label: str
    question: str


class CallObserver(Protocol):
    def publish(self, event: Event) -> None:
        """Take an event. A durable observer has stored it when this returns."""

    def text_receiver(self, key: str) -> Callable[[str], None]:
        """A function that takes the answer piece by piece, while it is written."""

    def redact(self, text: str) -> str:
        """The text as a monitor may see it."""

    async def before_start(self) -> None:
        """Called once the call has its slot. Raise to cancel the call."""

    def before_request(self) -> None:
        """Called before each request to the model. Raise to cancel the call."""

    async def ask(self, request: PermissionPrompt | AgentQuestion) -> Reply: ...


class NonInteractiveObserver(msgspec.Struct):
    """The observer of a call outside a run. It collects events, and declines every question."""

    on_denied: Callable[[PermissionRequest], None] = lambda request: None
    on_start: Callable[[], Awaitable[None]] | None = None
    check: Callable[[], None] = lambda: None
    events: list[Event] = []

    @property
    def tool_turns(self) -> list[Usage]:
        """The usage of each turn that called tools."""
        return [event.turn.usage for event in self.events if isinstance(event, TurnFinished)]

    def publish(self, event: Event) -> None:
        event.time = time.time()
        self.events.append(event)
        if isinstance(event, Notice) and event.warning:
            logger.warning("%s", event.text)

    def text_receiver(self, key: str) -> Callable[[str], None]:
        return lambda piece: None

    def redact(self, text: str) -> str:
        return text

    async def before_start(self) -> None:
        if self.on_start:
            await self.on_start()

    def before_request(self) -> None:
        self.check()

    async def ask(self, request: PermissionPrompt | AgentQuestion) -> Reply:
        if isinstance(request, PermissionPrompt):
            self.on_denied(request.permission)
        return Reply("reject")
