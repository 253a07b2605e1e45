"""What the lanes of a workflow share: its events, and the questions that wait."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import msgspec
from temporalio import workflow

from agentctl.core.events import Asked, Event, Reply, StepRevised
from agentctl.temporal.messages import NOTE, PAYLOAD_BYTES, Notes, size_of

_ORDERS_REMEMBERED = 20
_LONGEST_QUESTION = 100_000


class Office:
    def __init__(self) -> None:
        self.replies: dict[str, Reply] = {}
        self.resumes = 0
        self.working = 0
        """Lanes that will move on by themselves."""
        self._waits: dict[str, tuple[Asked, Callable[[], bool]]] = {}
        self._unsent: list[Event] = []
        self._sending = False
        self._heard: list[str] = []
        self._heard_at_last_event: list[str] = []

    @property
    def waiting(self) -> dict[str, Asked]:
        return {key: asked for key, (asked, _) in self._waits.items()}

    @property
    def is_stuck(self) -> bool:
        """Nothing will happen until an order comes."""
        waits = self._waits.values()
        return not self.working and bool(waits) and not any(is_over() for _, is_over in waits)

    @contextmanager
    def at_work(self) -> Iterator[None]:
        self.working += 1
        try:
            yield
        finally:
            self.working -= 1

    async def wait(self, asked: Asked) -> Reply | None:
        """None when a resume may have changed things: a worker's grants, or the budget."""
        resumes, tries_again = self.resumes, asked.kind in ("permission", "budget")

        def is_over() -> bool:
            return asked.key in self.replies or (tries_again and self.resumes != resumes)

        self._waits[asked.key] = asked, is_over
        try:
            await workflow.wait_condition(is_over)
        finally:
            del self._waits[asked.key]
        return self.replies.pop(asked.key, None)

    def hear(self, order: str) -> None:
        self._heard = [*self._heard, order][-_ORDERS_REMEMBERED:]

    def store(self, event: Event) -> None:
        self._unsent.append(_fitted(event))
        self._heard_at_last_event = self._heard

    async def keep_sending(self) -> None:
        """Puts the events into the history, where a client reads them with no worker's help."""
        while True:
            await workflow.wait_condition(lambda: bool(self._unsent))
            self._sending, room = True, PAYLOAD_BYTES
            batch: list[Event] = []
            for event in self._unsent:
                if (room := room - size_of(event)) < 0 and batch:
                    break
                batch.append(event)
            del self._unsent[: len(batch)]
            notes = Notes(events=batch, heard=[] if self._unsent else self._heard_at_last_event)
            await workflow.execute_local_activity(
                NOTE, notes, result_type=Notes, start_to_close_timeout=timedelta(minutes=1)
            )
            self._sending = False

    async def all_sent(self) -> None:
        await workflow.wait_condition(lambda: not (self._unsent or self._sending))


def _fitted(event: Event) -> Event:
    replace = msgspec.structs.replace
    if isinstance(event, Asked) and size_of(event) > PAYLOAD_BYTES:
        return replace(event, question=f"{event.question[:_LONGEST_QUESTION]}\n[cut]")
    if isinstance(event, StepRevised) and size_of(event) > PAYLOAD_BYTES:
        return replace(event, outcome=replace(event.outcome, output="[cut]"))
    return event
