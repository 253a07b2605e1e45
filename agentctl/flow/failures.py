"""Which failures a branch has taken, and which therefore still have to end the run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from agentctl.flow.results import Result


class Failed(Exception):
    """Steps failed. It rises to the nearest node that a guard tests, or ends the run."""

    def __init__(self, results: Iterable[Result]) -> None:
        self.results = list(dict.fromkeys(results))


@dataclass(slots=True)
class Failures:
    """One lane's view. Siblings learn of it only when they join, so timing cannot show."""

    outer: Failures | None = None
    steps: range | None = None
    """The numbers of the lane's own steps; None for a whole flow."""
    judged: set[Result] = field(default_factory=set)
    """Answers whose verdict is failed."""
    taken: set[Result] = field(default_factory=set)
    refused: list[Result] = field(default_factory=list)
    """Failures that a guard saw and no branch took."""

    def absorb(self, inner: Failures) -> None:
        self.judged |= inner.judged
        self.taken |= inner.taken
        self.refused += inner.refused

    def take(self, results: Iterable[Result]) -> None:
        self.taken.update([leaf for result in results for leaf in self._open(result)])

    def still_open(self, results: Iterable[Result]) -> list[Result]:
        return [result for result in results if any(self._open(result))]

    def raise_for_refused(self) -> None:
        """A failure from outside the lane may still be taken in a sibling, so it waits."""
        refused, steps = self.still_open(self.refused), self.steps
        self.refused = [r for r in refused if steps is not None and r.step not in steps]
        if own := [r for r in refused if steps is None or r.step in steps]:
            raise Failed(own)

    def raise_for_untaken(self, trail: Iterable[Result]) -> None:
        """The guard that was to test a failure may have stood in a branch that did not run."""
        latest = {(result.key.rpartition("/")[0], result.step): result for result in trail}
        if untaken := self.still_open(latest.values()):
            raise Failed(untaken)

    def _open(self, result: Result) -> Iterator[Result]:
        for leaf in result.leaves():
            failed = leaf.outcome.status == "failed" or any(leaf in f.judged for f in self._chain())
            if failed and not any(leaf in view.taken for view in self._chain()):
                yield leaf

    def _chain(self) -> Iterator[Failures]:
        view: Failures | None = self
        while view:
            yield view
            view = view.outer
