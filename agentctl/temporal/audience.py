"""Shows a run to a client's listeners as a local run would: each step once, the past quietly."""

from collections.abc import Sequence

import msgspec

from agentctl.core import events
from agentctl.core.events import Event, Notice
from agentctl.runs.run import Run
from agentctl.runs.stream import Listener

_OF_THE_PAST = (
    *(events.StepFinished, events.StepRevised, events.Decided),
    *(events.Asked, events.Answered),
)
# A listener takes what is older than the start for a replay. Workers' clocks cannot decide that.
_LONG_AGO, _THE_START = 0.0, 1.0


class Audience:
    def __init__(self, listeners: Sequence[Listener]) -> None:
        self._listeners = listeners
        self._shown: set[tuple[type, str, float]] = set()
        self._running: set[str] = set()
        self._warned: set[str] = set()

    def begin(self, run: Run) -> None:
        self._tell(events.RunStarted(run.record.id, run.resumed, time=_THE_START))
        for event in run.project.journal.runs.events(run.record) if run.resumed else ():
            if self._is_new(event) and isinstance(event, _OF_THE_PAST):
                self._tell(msgspec.structs.replace(event, time=_LONG_AGO))

    def show(self, event: Event) -> None:
        if isinstance(event, events.RunStarted | events.StepWaits) or not self._is_new(event):
            return
        if isinstance(event, events.StepStarted):
            self._running.add(event.key)
        elif isinstance(event, events.StepFinished):
            self._running.discard(event.key)
        elif isinstance(event, events.StepText) and event.key not in self._running:
            return  # From a heartbeat that the step's report has overtaken.
        self._tell(event)

    def warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._tell(Notice(text, warning=True))

    def _is_new(self, event: Event) -> bool:
        """A heartbeat tells of a step before its report does, and so may the journal."""
        if not isinstance(event, events.StepStarted | events.StepFinished):
            return True
        mark = (type(event), event.key, event.time)
        is_new = mark not in self._shown
        self._shown.add(mark)
        return is_new

    def _tell(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)
