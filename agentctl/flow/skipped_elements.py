"""`each(..., on_error=continue)`: which elements are left out, and how that is reported."""

from collections.abc import Sequence

import msgspec

from agentctl.core.events import Notice
from agentctl.flow.failures import StepsFailed, describe_failure, keys_to_redo
from agentctl.flow.host import Halted
from agentctl.flow.lane import Lane
from agentctl.flow.results import Result, as_text, describe_value

_MAX_LISTED = 10


class FailedElement(msgspec.Struct):
    index: int
    item: str
    steps: list[Result]
    """The steps that failed in it, and that no guard took."""

    @property
    def error(self) -> str:
        return "\n".join(map(describe_failure, self.steps))


def failed_elements(
    items: Sequence[str], forks: Sequence[Lane], errors: Sequence[Exception | None]
) -> list[FailedElement]:
    """The elements that failed by steps of their own. Halts the run if a provider was at fault."""
    failed = []
    for index, (item, fork, error) in enumerate(zip(items, forks, errors, strict=True)):
        if error is None:
            results = fork.failures.left_unhandled(fork.completed)
        else:
            results = error.results if isinstance(error, StepsFailed) else []
        steps = StepsFailed(results).failed_steps()
        if steps and set(steps) <= set(fork.completed):
            failed.append(FailedElement(index, item, steps))
    if outages := [step for element in failed for step in element.steps if step.outcome.outage]:
        raise Halted("\n".join(map(describe_failure, outages)), keys_to_redo(outages))
    return failed


def errors_field(failed: Sequence[FailedElement]) -> str:
    """The value of `{results.errors}`."""
    return as_text([{"index": e.index, "item": e.item, "error": e.error} for e in failed])


def skipped_notice(key: str, failed: Sequence[FailedElement], total: int) -> Notice:
    lines = [f"Step {key} (each) goes on without {len(failed):,} of {total:,} elements:"]
    lines += [f"  {describe_value(e.item)}: {e.error}" for e in failed[:_MAX_LISTED]]
    if more := len(failed[_MAX_LISTED:]):
        lines.append(f"  and {more:,} more; see `agentctl logs`")
    return Notice("\n".join(lines), warning=True)
