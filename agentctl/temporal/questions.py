"""What a client knows of a workflow's questions, and of the answers that it has sent."""

from collections.abc import Iterable, Iterator

from agentctl.core import events
from agentctl.core.events import Asked
from agentctl.runs.person import Inquiry
from agentctl.temporal.messages import Order
from agentctl.temporal.mirror import News


class Questions:
    def __init__(self, answered: Iterable[str]) -> None:
        self.waiting: dict[str, Asked] = {}
        self.inquiries: dict[str, Inquiry] = {}
        self._answered = dict.fromkeys(answered, "")
        """By key, the order that answers it."""
        self._unheard_order: str | None = None
        self._has_paused = False

    @property
    def stays_paused(self) -> bool:
        """The run has paused, and no order of ours is still on its way."""
        return self._has_paused and not self._unheard_order

    def note_sent(self, order: Order) -> None:
        self._unheard_order = order.id
        self._answered |= dict.fromkeys(order.replies, order.id)

    def for_a_person(self) -> Iterator[Asked]:
        for key, asked in list(self.waiting.items()):
            if key not in self._answered and asked.kind != "budget" and asked.grantable:
                yield asked

    def learn(self, news: News, *, is_new: bool) -> None:
        """`is_new`: it happened after this client joined."""
        if news.inquiry:
            self.inquiries[news.inquiry.key] = news.inquiry
        for event in news.events:
            match event:
                case events.RunStarted():
                    self._has_paused = False
                    self.waiting.clear()
                case events.RunEnded():
                    self._has_paused = event.status == "paused"
                    if self._unheard_order in news.heard:
                        self._unheard_order = None
                # A resume has steps try their tools again, which makes old requests void.
                case Asked() if is_new or event.kind != "permission":
                    self.waiting[event.key] = event
                    if is_new and self._answered.get(event.key) in ("", *news.heard):
                        del self._answered[event.key]  # The answer came too early or late.
                case events.Answered():
                    self.waiting.pop(event.key, None)
