"""The Host of a real run: an answer comes from the journal if it is there, else from the world."""

from collections.abc import Awaitable, Callable
from typing import Protocol

import msgspec

from agentctl.core.agent import AgentSpec
from agentctl.core.events import Decided, Judgement, Outcome, Reply, StepFinished, StepRevised
from agentctl.flow.host import AgentCall, Command, Confirmation, Halted, Question, Stop, Vacancy
from agentctl.models.choice import ModelChoice
from agentctl.runs.delivery import text_of
from agentctl.runs.desk import Desk
from agentctl.runs.past import Past, Request, Reusable
from agentctl.runs.stream import Stream


class Carrier(Protocol):
    """Has one attempt at a step made: in this process, or on a Temporal worker."""

    halt: str | None

    def model_for(self, request: Request) -> ModelChoice | None: ...

    async def deliver(self, request: Request, text: str, *, last: bool) -> StepFinished: ...


class LocalHost:
    def __init__(
        self,
        courier: Carrier,
        desk: Desk,
        stream: Stream,
        past: Past,
        reusable: Reusable,
        choose_agent: Callable[[Vacancy], Awaitable[AgentSpec]],
    ) -> None:
        self._choose_agent = choose_agent
        self._courier = courier
        self._desk = desk
        self._stream = stream
        self._past = past
        self._reusable = reusable

    async def call_agent(self, call: AgentCall) -> Outcome:
        return await self._step(call)

    async def choose_agent(self, vacancy: Vacancy) -> AgentSpec:
        return await self._choose_agent(vacancy)

    async def run_command(self, command: Command) -> Outcome:
        return await self._step(command)

    async def judge(self, question: Question) -> Judgement:
        finished = self._known(question) or await self._courier.deliver(
            question, question.prompt, last=True
        )
        if finished.judgement:
            return finished.judgement
        if finished.outcome.output:
            # An answer that was cut off is no decision, but a person can still make one.
            return Judgement(None, finished.outcome.output)
        raise Halted(f"{question.label} The model gave no answer: {finished.outcome.error}")

    async def ask(self, request: Stop | Confirmation) -> Reply:
        return await self._desk.ask(request)

    def note(self, event: Decided | StepRevised) -> None:
        (self._stream.show_again if self._past.has_noted(event) else self._stream.publish)(event)

    async def _step(self, request: AgentCall | Command) -> Outcome:
        if known := self._known(request):
            return known.outcome
        text, retries = text_of(request), request.retries
        while True:
            finished = await self._courier.deliver(request, text, last=retries <= 0)
            if finished.outcome.status == "passed" or (finished.final and request.guarded):
                return finished.outcome
            if retries > 0 and not self._courier.halt:
                retries -= 1
                continue
            recovery = await self._desk.recover(request, text, finished.outcome)
            if recovery.action == "quit" and request.guarded:
                raise Halted(self._courier.halt or finished.outcome.error or "")
            if recovery.action == "quit":
                return finished.outcome
            self._courier.halt = None
            if recovery.action == "skip":
                skipped = Outcome("skipped")
                self._stream.publish(
                    StepFinished(
                        request.key, finished.purpose, request.label, finished.digest, skipped
                    )
                )
                return skipped
            text = recovery.text or text

    def _known(self, request: Request) -> StepFinished | None:
        if finished := self._past.result(request):
            self._stream.show_again(finished)
            return finished
        model = self._courier.model_for(request) if self._reusable else None
        earlier = model and self._reusable.take(request.key, self._past.digest(request), model.ref)
        if not earlier:
            return None
        reused = msgspec.structs.replace(earlier, key=request.key, label=request.label)
        self._stream.publish(reused)
        return reused
