"""The Host of a real run: an answer comes from the journal if it is there, else from the world."""

import asyncio
from collections.abc import Mapping

import msgspec

from agentctl.core import events
from agentctl.core.events import Answered, Asked, Judgement, Notice, Outcome, Reply, StepFinished
from agentctl.flow.host import AgentCall, Command, Confirmation, Halted, Paused, Question, Stop
from agentctl.runs.delivery import Courier, text_of
from agentctl.runs.past import Past, Request, Reusable
from agentctl.runs.person import Person, Recovery
from agentctl.runs.secrets import Secrets
from agentctl.runs.stream import Stream

_FALLBACKS: dict[str, events.Action] = {
    "skip": "skip",
    "notify": "skip",
    "abort": "abort",
    "auto-approve": "approve",
}


class LocalHost:
    def __init__(
        self,
        *,
        courier: Courier,
        stream: Stream,
        secrets: Secrets,
        past: Past,
        reusable: Reusable,
        person: Person | None,
        replies: Mapping[str, Reply],
        approves_all: bool,
    ) -> None:
        self._courier = courier
        self._stream = stream
        self._secrets = secrets
        self._past = past
        self._reusable = reusable
        self._person = person
        self._replies = replies
        self._approves_all = approves_all
        self._one_question_at_a_time = asyncio.Lock()
        self._person_left = False
        self.waiting: list[Asked] = []

    async def call_agent(self, call: AgentCall) -> Outcome:
        return await self._step(call)

    async def run_command(self, command: Command) -> Outcome:
        return await self._step(command)

    async def judge(self, question: Question) -> Judgement:
        finished = self._known(question) or await self._courier.deliver(
            question, question.prompt, self._past.digest(question), last=True
        )
        if finished.judgement:
            return finished.judgement
        if finished.outcome.output:
            # An answer that was cut off is no decision, but a person can still make one.
            return Judgement(None, finished.outcome.output)
        raise Halted(f"{question.label} The model gave no answer: {finished.outcome.error}")

    async def ask(self, request: Stop | Confirmation) -> Reply:
        name = f"@{request.node.name}" if isinstance(request, Stop) else "judgement"
        digest = self._past.digest(request)
        if reply := self._past.reply(request):
            self._stream.show_again(Answered(request.key, name, digest, reply))
            return reply
        reply = self._replies.get(request.key) or self._unattended(request)
        if reply is None:
            options = request.options if isinstance(request, Confirmation) else ()
            asked = Asked(request.key, name, request.question, options)
            self._stream.publish(asked)
            reply = await self._ask_person(request)
            if reply is None:
                self.waiting.append(self._secrets.hidden(asked))
                raise Paused
        self._stream.publish(Answered(request.key, name, digest, reply))
        return reply

    def note(self, event: events.Decided | events.StepRevised) -> None:
        (self._stream.show_again if self._past.has_noted(event) else self._stream.publish)(event)

    async def _step(self, request: AgentCall | Command) -> Outcome:
        if known := self._known(request):
            return known.outcome
        text, digest = text_of(request), self._past.digest(request)
        retries = request.retries
        while True:
            finished = await self._courier.deliver(request, text, digest, last=retries <= 0)
            if finished.outcome.status == "passed" or (finished.final and request.guarded):
                return finished.outcome
            if retries > 0 and not self._courier.halt:
                retries -= 1
                continue
            recovery = await self._recover(request, text, finished.outcome)
            if recovery.action == "quit" and request.guarded:
                raise Halted(self._courier.halt or finished.outcome.error or "")
            if recovery.action == "quit":
                return finished.outcome
            self._courier.halt = None
            if recovery.action == "skip":
                skipped = StepFinished(
                    request.key, finished.purpose, request.label, digest, Outcome("skipped")
                )
                self._stream.publish(skipped)
                return skipped.outcome
            text = self._secrets.reveal(recovery.text) if recovery.text else text

    def _known(self, request: Request) -> StepFinished | None:
        if finished := self._past.result(request):
            self._stream.show_again(finished)
            return finished
        model = self._courier.model_for(request)
        earlier = model and self._reusable.take(request.key, self._past.digest(request), model.ref)
        if not earlier:
            return None
        reused = msgspec.structs.replace(
            self._secrets.revealed(earlier),
            key=request.key,
            label=request.label,
            usage=None,
            seconds=0.0,
            reused_from=self._reusable.run,
        )
        self._stream.publish(reused)
        return reused

    def _unattended(self, request: Stop | Confirmation) -> Reply | None:
        if not isinstance(request, Stop):
            return None
        if self._approves_all:
            return Reply("approve")
        fallback = request.node.fallback
        if self._person or fallback is None:
            return None
        if fallback == "notify":
            text = f"Passed @{request.node.name} with nobody to answer. {request.question}"
            self._stream.publish(Notice(text.strip(), warning=True))
        return Reply(_FALLBACKS[fallback])

    async def _ask_person(self, request: Stop | Confirmation) -> Reply | None:
        async with self._one_question_at_a_time:
            if self._person is None or self._person_left:
                return None
            reply = await self._person.ask(request)
            self._person_left = reply is None
            return reply

    async def _recover(self, request: AgentCall | Command, text: str, outcome: Outcome) -> Recovery:
        async with self._one_question_at_a_time:
            if self._person is None or self._person_left:
                return Recovery("quit")
            hide = self._secrets.hide
            recovery = await self._person.recover(
                request, hide(text), self._secrets.hidden(outcome)
            )
            self._person_left = recovery.action == "quit"
            return recovery
