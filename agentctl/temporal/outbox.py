"""Puts the workflow's own events into the history, where a client reads them with no worker."""

from datetime import timedelta

import msgspec
from temporalio import workflow

from agentctl.core.events import Asked, Event, Notice, StepRevised
from agentctl.temporal.messages import NOTE, PAYLOAD_BYTES, Notes, size_of
from agentctl.temporal.pace import Pace

_ORDERS_REMEMBERED = 20
_KEPT_CHARACTERS = 100_000


class Outbox:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._unsent: list[Event] = []
        self._heard: list[str] = []
        self._heard_at_last_event: list[str] = []

    def hear(self, order: str) -> None:
        self._heard = [*self._heard, order][-_ORDERS_REMEMBERED:]

    def store(self, event: Event) -> None:
        self._unsent.append(event if size_of(event) <= PAYLOAD_BYTES else _shortened(event))
        self._heard_at_last_event = self._heard

    async def keep_sending(self) -> None:
        while True:
            await workflow.wait_condition(lambda: bool(self._unsent))
            batch = _first_payload(self._unsent)
            is_all = len(batch) == len(self._unsent)
            notes = Notes(events=batch, heard=self._heard_at_last_event if is_all else [])
            await self._pace.make_room(size_of(notes))
            await workflow.execute_local_activity(
                NOTE, notes, result_type=Notes, start_to_close_timeout=timedelta(minutes=1)
            )
            del self._unsent[: len(batch)]

    async def all_sent(self) -> None:
        await workflow.wait_condition(lambda: not self._unsent)


def _first_payload(events: list[Event]) -> list[Event]:
    room = PAYLOAD_BYTES
    for count, event in enumerate(events):
        if (room := room - size_of(event)) < 0 and count:
            return events[:count]
    return events.copy()


def _shortened(event: Event) -> Event:
    def cut(text: str) -> str:
        return f"{text[:_KEPT_CHARACTERS]}\n[cut]"

    replace = msgspec.structs.replace
    match event:
        case Asked():
            return replace(event, question=cut(event.question))
        case Notice():
            return replace(event, text=cut(event.text))
        case StepRevised(outcome=outcome):
            error = outcome.error and outcome.error[:_KEPT_CHARACTERS]
            return replace(event, outcome=replace(outcome, output=cut(outcome.output), error=error))
    return event
