"""Every question of a run passes here: to the journal, then the flags, then a person."""

import asyncio
from collections.abc import Callable, Mapping

import msgspec

from agentctl.core.events import Action, Answered, Asked, Notice, Outcome, Reply
from agentctl.flow.checkpoints import answers_judged
from agentctl.flow.host import Confirmation, Paused, StepRequest, Stop
from agentctl.runs.past import Past
from agentctl.runs.person import ALWAYS, ONCE, Inquiry, Permission, Person, Query, Recovery
from agentctl.runs.secrets import Secrets
from agentctl.runs.stream import Stream
from agentctl.tools.rules import Rules

_FALLBACKS: dict[str, Action] = {
    "skip": "skip",
    "notify": "skip",
    "abort": "abort",
    "auto-approve": "approve",
}
_APPROVED = "The user approves, and leaves the details to you."


class Desk:
    def __init__(
        self,
        *,
        stream: Stream,
        secrets: Secrets,
        past: Past,
        person: Person | None,
        replies: Mapping[str, Reply],
        approves_all: bool,
        rules: Rules,
        grant: Callable[[str], None],
    ) -> None:
        """`grant` adds a rule for the rest of the run."""
        self._stream = stream
        self._secrets = secrets
        self._past = past
        self._person = person
        self._is_attended = person is not None
        self._replies = replies
        self._approves_all = approves_all
        self.rules = rules
        self._grant = grant
        self._one_at_a_time = asyncio.Lock()
        self.waiting: list[Asked] = []

    async def ask(self, request: Inquiry) -> Reply:
        """Raises `Paused` when nobody answers."""
        asked, digest = as_event(request), self._past.digest(request)
        if reply := self._past.reply(request):
            self._stream.show_again(Answered(request.key, asked.name, digest, reply, asked.kind))
            return reply
        flagged = self._replies.get(request.key) if self._past.awaits(asked) else None
        unattended = None if flagged else self._unattended(request)
        reply = flagged or unattended or await self._ask_person(request, asked)
        if isinstance(request, Permission) and reply.text == ALWAYS:
            self._grant(request.leave.rule)
        about = answers_judged(request, reply) if isinstance(request, Stop) else ()
        self._stream.publish(
            Answered(request.key, asked.name, digest, reply, asked.kind, about, bool(unattended))
        )
        return reply

    async def query(self, request: Query) -> str | None:
        reply = await self.ask(request)
        return reply.text or _APPROVED if reply.action == "approve" else None

    def pause(self, asked: Asked) -> Paused:
        self.waiting.append(self._secrets.hidden(asked))
        return Paused()

    async def recover(self, request: StepRequest, text: str, outcome: Outcome) -> Recovery:
        async with self._one_at_a_time:
            if self._person is None:
                return Recovery("quit")
            secrets = self._secrets
            recovery = await self._person.recover(
                request, secrets.hide(text), secrets.hidden(outcome)
            )
            if recovery.action == "quit":
                self._person = None
            return Recovery(recovery.action, recovery.text and secrets.reveal(recovery.text))

    def _unattended(self, request: Inquiry) -> Reply | None:
        if self._approves_all and isinstance(request, Stop | Query):
            return Reply("approve")
        if not isinstance(request, Stop) or self._is_attended or request.node.fallback is None:
            return None
        if request.node.fallback == "notify":
            text = f"Passed @{request.node.name} with nobody to answer. {request.question}"
            self._stream.publish(Notice(text.strip(), warning=True))
        return Reply(_FALLBACKS[request.node.fallback])

    async def _ask_person(self, request: Inquiry, asked: Asked) -> Reply:
        self._stream.publish(msgspec.structs.replace(asked))
        async with self._one_at_a_time:
            # Another lane's "always" may have settled it while this one waited for its turn.
            if isinstance(request, Permission) and self.rules.covers(request.leave):
                return Reply("approve", ONCE)
            if self._person and (reply := await self._person.ask(request)):
                return reply
            self._person = None
        raise self.pause(asked)


def as_event(request: Inquiry) -> Asked:
    match request:
        case Stop():
            return Asked(request.key, f"@{request.node.name}", request.question)
        case Confirmation():
            return Asked(request.key, "judgement", request.question, request.options, "judgement")
        case Query():
            return Asked(request.key, request.label, request.question, kind="question")
        case Permission():
            asked = Asked(request.key, request.label, request.question, kind="permission")
            asked.rule, asked.grantable = request.leave.rule, request.grantable
            return asked
