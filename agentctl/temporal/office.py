"""Knows which lanes of a workflow are at work, and which wait for an answer."""

from collections.abc import Iterator
from contextlib import contextmanager

from temporalio import workflow

from agentctl.core.events import Asked, Matter, Reply
from agentctl.flow.host import Paused


class Office:
    def __init__(self) -> None:
        self.working = 0
        """Lanes that will move on by themselves."""
        self.waiting: dict[str, Asked] = {}
        """Lanes that will not, by the keys of their questions."""
        self._unanswered: dict[str, Asked] = {}
        self._replies: dict[str, Reply] = {}
        self._is_closed = False
        self._woken = 0

    @property
    def is_stuck(self) -> bool:
        """Nothing will happen until an order comes."""
        return bool(self.waiting) and not self.working and not self._woken

    @contextmanager
    def at_work(self) -> Iterator[None]:
        self.working += 1
        try:
            yield
        finally:
            self.working -= 1

    async def wait(self, asked: Asked) -> Reply | None:
        """None says to try again: the grants, the budget or the flags may have changed."""
        key, before = asked.key, self._unanswered.get(asked.key)
        if before and before.question != asked.question:
            self._replies.pop(key, None)
        self._unanswered[key] = asked
        if key not in self._replies and not self._is_closed:
            self.waiting[key] = asked
            await workflow.wait_condition(lambda: key not in self.waiting)
            self._woken -= 1
        if key in self._replies:
            del self._unanswered[key]
            return self._replies.pop(key)
        if self._is_closed:
            raise Paused
        return None

    def answer(self, key: str, reply: Reply) -> None:
        """Only a question that has been put takes an answer, and only one that fits it.

        Its lane may be trying again just now, and then finds the answer when it asks once more.
        """
        asked = self._unanswered.get(key)
        if asked and (not asked.options or reply.text in asked.options):
            self._replies[key] = reply
            self._wake(key)

    def try_again(self, kind: Matter | None = None) -> None:
        for key, asked in list(self.waiting.items()):
            if kind in (None, asked.kind):
                self._wake(key)

    def close(self) -> None:
        """No answer will come. The lanes that wait end as they do in a local run."""
        self._is_closed = True
        self.try_again()

    def _wake(self, key: str) -> None:
        if self.waiting.pop(key, None):
            self._woken += 1
