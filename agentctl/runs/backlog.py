"""Keeps a run's events while the journal takes none, so that no paid answer is dropped."""

import time
from collections import deque
from collections.abc import Callable, Iterator

from agentctl.core.events import Event, Notice, StepFinished, StepStarted, ToolIntended
from agentctl.flow.host import Halted
from agentctl.journal.troubles import JournalError

PATIENCE_SECONDS = 60.0
_RETRY_SECONDS = 0.2


class Backlog:
    def __init__(
        self, append: Callable[[Event], None], on_failure: Callable[[JournalError], None]
    ) -> None:
        self._append = append
        self._on_failure = on_failure
        self._events: deque[Event] = deque()
        self.failure: JournalError | None = None

    def store(self, event: Event) -> None:
        """After a failure, what has happened is kept in order, and nothing more may begin."""
        if self.failure is None:
            try:
                self._append(event)
                return
            except JournalError as error:
                self.fail(error)
        if isinstance(event, StepStarted | ToolIntended):
            raise Halted(str(self.failure))
        self._events.append(event)

    def fail(self, error: JournalError) -> None:
        if self.failure is None:
            self.failure = error
            self._on_failure(error)

    def flush(self, tell: Callable[[Event], None], gives_up: Callable[[], bool]) -> bool:
        """Whether the journal now has everything. Results are worth a wait, and else are shown."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        if not self._write() and any(self._results()) and not gives_up():
            text = (
                f"Some results are not in the journal yet. Trying for {PATIENCE_SECONDS:g} "
                "seconds; Ctrl-C prints them at once."
            )
            tell(Notice(text, warning=True))
            while time.monotonic() < deadline and not (gives_up() or self._write()):
                time.sleep(_RETRY_SECONDS)
        for result in self._results():
            text = (
                f"Step {result.key} ({result.label}) is not in the journal, so a resume repeats "
                f"it. Its result was:\n{result.outcome.output}"
            )
            tell(Notice(text, warning=True))
        return not self._events

    def _write(self) -> bool:
        try:
            while self._events:
                self._append(self._events[0])
                self._events.popleft()
        except JournalError:
            return False
        return True

    def _results(self) -> Iterator[StepFinished]:
        finished = (event for event in self._events if isinstance(event, StepFinished))
        return (event for event in finished if event.outcome.status == "passed")
