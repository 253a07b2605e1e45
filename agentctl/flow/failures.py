"""Tracks which failed steps a branch has handled. An unhandled failure ends the run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import msgspec

from agentctl.flow.host import REPAIR_SUFFIX
from agentctl.flow.results import Result


class StepsFailed(Exception):
    """Propagates failed steps to the nearest node that a guard tests, or else ends the run."""

    def __init__(self, results: Iterable[Result]) -> None:
        self.results = list(dict.fromkeys(results))

    def failed_steps(self) -> list[Result]:
        """The single steps that failed, also those inside groups."""
        leaves = dict.fromkeys(leaf for result in self.results for leaf in result.leaves())
        return [leaf for leaf in leaves if leaf.failed]


def describe_failure(result: Result) -> str:
    cause = result.outcome.error or "its verdict is failed, and no branch takes that"
    return f"step {result.key} ({result.label}) failed: {cause}"


def keys_to_redo(failed: Iterable[Result]) -> list[str]:
    """The keys of the answers that a resume must ask for again."""
    return [key for r in failed for key in (r.key, r.key + REPAIR_SUFFIX, *r.verdict_keys)]


class FailureTracker(msgspec.Struct):
    """One lane's failures. Siblings see them only after joining, so timing has no effect."""

    outer: FailureTracker | None = None
    steps: range | None = None
    """The numbers of the lane's own steps; None for a whole flow."""
    judged_failed: set[Result] = set()
    """Answers that a judge found to have failed."""
    handled: set[Result] = set()
    unmatched: list[Result] = []
    """Failures that a guard tested and no branch matched."""

    def merge(self, inner: FailureTracker) -> None:
        self.judged_failed |= inner.judged_failed
        self.handled |= inner.handled
        self.unmatched += inner.unmatched

    def mark_handled(self, results: Iterable[Result]) -> None:
        self.handled.update([leaf for result in results for leaf in self._unhandled_leaves(result)])

    def unhandled(self, results: Iterable[Result]) -> list[Result]:
        return [result for result in results if any(self._unhandled_leaves(result))]

    def raise_for_unmatched(self) -> None:
        """Raise for the lane's own failures. Others wait, as a sibling may still handle them."""
        unmatched, steps = self.unhandled(self.unmatched), self.steps
        self.unmatched = [r for r in unmatched if steps is not None and r.step not in steps]
        if own := [r for r in unmatched if steps is None or r.step in steps]:
            raise StepsFailed(own)

    def raise_for_unhandled(self, completed: Iterable[Result]) -> None:
        """Raise at the end of a run for failures whose guard was in a branch that did not run."""
        if unhandled := self.left_unhandled(completed):
            raise StepsFailed(unhandled)

    def left_unhandled(self, completed: Iterable[Result]) -> list[Result]:
        """The steps whose last pass failed, with no branch to handle it."""
        latest = {(result.key.rpartition("/")[0], result.step): result for result in completed}
        return self.unhandled(latest.values())

    def _unhandled_leaves(self, result: Result) -> Iterator[Result]:
        for leaf in result.leaves():
            judged_failed = any(leaf in tracker.judged_failed for tracker in self._chain())
            failed = leaf.outcome.status == "failed" or judged_failed
            if failed and not any(leaf in tracker.handled for tracker in self._chain()):
                yield leaf

    def _chain(self) -> Iterator[FailureTracker]:
        tracker: FailureTracker | None = self
        while tracker:
            yield tracker
            tracker = tracker.outer
