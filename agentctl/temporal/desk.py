"""The questions of a workflow. Each waits, however long it takes, for its signal."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from agentctl.core.events import Answered, Asked, Event, Reply
from agentctl.runs.desk import Desk, as_event
from agentctl.runs.past import Past
from agentctl.runs.person import ALWAYS, Inquiry, Permission, Query
from agentctl.runs.secrets import Secrets
from agentctl.runs.stream import Stream
from agentctl.temporal.messages import Job, Order
from agentctl.temporal.office import Office
from agentctl.tools.rules import Rules


class TryAgain(Exception):
    """Nobody has answered, but the run's flags or the workers' grants may have changed."""


class WaitingDesk(Desk):
    def __init__(self, job: Job, office: Office, stream: Stream, past: Past) -> None:
        self.always = list(_always_granted(job.past))
        self._office = office
        self._first_replies = dict(job.replies)
        super().__init__(
            stream=stream,
            secrets=Secrets({}, {}),
            past=past,
            person=None,
            replies=self._first_replies,
            approves_all=job.yes,
            rules=Rules(()),
            grant=self.always.append,
        )
        self._is_attended = job.attended

    def take(self, order: Order) -> None:
        self._approves_all |= order.yes
        if order.attended is not None:
            self._is_attended = order.attended
        for key, reply in order.replies.items():
            self._office.answer(key, reply)
        if order.resume:
            self._office.try_again()

    async def ask(self, request: Inquiry) -> Reply:
        while True:
            with suppress(TryAgain):
                return await super().ask(request)

    async def ask_for_worker(self, request: Permission | Query) -> Answered:
        """Never from the past: the worker had those answers, and asks all the same."""
        asked = as_event(request)
        reply = (
            self._first_replies.pop(request.key, None) if self._past.awaits(asked) else None
        ) or self._unattended(request)
        reply = reply or await self._ask_person(request, asked)
        if isinstance(request, Permission) and reply == Reply("approve", ALWAYS):
            self.always.append(request.leave.rule)
            self._office.try_again("permission")
        answered = Answered(request.key, asked.name, self._past.digest(request), reply, asked.kind)
        self._stream.publish(answered)
        return answered

    async def _ask_person(self, request: Inquiry, asked: Asked) -> Reply:
        self._stream.publish(msgspec.structs.replace(asked))
        if reply := await self._office.wait(asked):
            return reply
        raise TryAgain


def _always_granted(past: Iterable[Event]) -> Iterator[str]:
    rules: dict[str, str] = {}
    for event in past:
        if isinstance(event, Asked) and event.kind == "permission" and event.rule:
            rules[event.key] = event.rule
        elif isinstance(event, Answered) and event.reply == Reply("approve", ALWAYS):
            yield from [rules[event.key]] if event.key in rules else ()
