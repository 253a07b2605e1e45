"""A run's one stream of events: stamped, rid of secrets, journalled, and then shown."""

import time
from collections.abc import Callable, Sequence

from agentctl.core.events import Event, StepText
from agentctl.runs.secrets import Secrets

Listener = Callable[[Event], None]

_SHOWN_CHARACTERS = 300


class Stream:
    def __init__(
        self,
        store: Listener,
        secrets: Secrets,
        listeners: Sequence[Listener],
        learner: Listener,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`learner` hears each event once; `listeners` also hear those that are replayed."""
        self._learner = learner
        self._store = store
        self._clock = clock
        self._secrets = secrets
        self._listeners = listeners

    def publish(self, event: Event) -> None:
        event.time = self._clock()
        event = self._secrets.hidden(event)
        self._store(event)
        self._learner(event)
        self._tell(event)

    def _tell(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)

    def show_again(self, event: Event) -> None:
        """Tell the listeners of an event that the journal already has."""
        self._tell(self._secrets.hidden(event))

    def text_of(self, key: str) -> Callable[[str], None]:
        """A receiver for the pieces of one step's answer."""
        margin = self._secrets.longest
        tail = ""

        def receive(piece: str) -> None:
            nonlocal tail
            whole = tail + piece
            tail = whole[-(_SHOWN_CHARACTERS + 2 * margin) :]
            shown = self._secrets.hide(tail)
            # Either end may hold a part of a secret, which `hide` cannot know for one.
            start = margin if len(whole) > len(tail) else 0
            self._tell(StepText(key, shown[start : max(len(shown) - margin, 0)]))

        return receive
