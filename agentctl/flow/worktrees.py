"""Runs `worktree[...]` groups and isolated steps, and has parallel lanes merge by position."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cached_property

import msgspec

from agentctl.core.events import Outcome
from agentctl.flow import plan
from agentctl.flow.exits import Exited
from agentctl.flow.failures import StepsFailed
from agentctl.flow.guard_evaluator import GuardEvaluator
from agentctl.flow.host import Halted, Host, Paused, WorktreeOutcome, WorktreeRequest
from agentctl.flow.lane import Lane
from agentctl.flow.lane_tree import LaneTree, MergeQueue
from agentctl.flow.merge_order import (
    MERGE_CYCLE,
    MERGE_CYCLE_HINT,
    is_merged,
    merging_lanes,
    outer_worktrees,
)
from agentctl.flow.results import Result

WORKTREE_LABEL = "worktree"


class LaneTrees:
    """The views of a parallel group's lanes, by position. `order` lists those that may merge."""

    def __init__(self, outer: LaneTree, snapshot: str, size: int, order: Sequence[int]) -> None:
        self._outer = outer
        self._queue = MergeQueue(len(order))
        self._turns = {index: turn for turn, index in enumerate(order)}
        self.trees = [outer.fork(snapshot, self._queue, self._turns.get(n)) for n in range(size)]

    def end(self, index: int, error: Exception | None) -> None:
        if index in self._turns:
            self._queue.end(self._turns[index], paused=isinstance(error, Paused))

    def join(self) -> None:
        by_turn = sorted(range(len(self.trees)), key=lambda index: self._turns.get(index, -1))
        self._outer.join([self.trees[index] for index in by_turn])


class Isolated(msgspec.Struct):
    """How work in a worktree ended."""

    outcome: WorktreeOutcome
    failures: Sequence[Result]
    """The steps that failed in it, or else the failure to make or to merge it."""


class WorktreeRunner:
    def __init__(self, flow: plan.Plan, host: Host, guards: GuardEvaluator) -> None:
        self._plan = flow
        self._host = host
        self._guards = guards
        self._is_used = flow.uses_worktrees

    async def begin_group(
        self, node: plan.Parallel | plan.Each, size: int, lane: Lane
    ) -> LaneTrees | None:
        """Note the folder as a parallel group begins. None if its lanes have no worktrees."""
        subflows = self._plan.subflows
        if not (self._is_used and size and (found := list(outer_worktrees(node, subflows)))):
            return None
        order: Sequence[int] | None = range(size * any(map(is_merged, found)))
        if isinstance(node, plan.Parallel):
            order = merging_lanes(node, subflows)
        if order is None:
            raise Halted(f"line {node.line}: {MERGE_CYCLE}. {MERGE_CYCLE_HINT}")
        if not (snapshot := lane.tree.snapshot):
            snapshot = lane.next_key(node, "+snapshot")
            await self._host.worktrees.snapshot(snapshot, lane.tree.worktree)
        return LaneTrees(lane.tree, snapshot, size, order)

    async def run(
        self, node: plan.Worktree | plan.CallAgent, lane: Lane, work: Callable[[], Awaitable[None]]
    ) -> Isolated:
        """Do `work` in a new worktree, and merge its changes if it passes."""
        outer, host = lane.tree, self._host.worktrees
        request = WorktreeRequest(
            key=lane.next_key(node, "" if isinstance(node, plan.Worktree) else "+worktree"),
            var=node.var,
            guarded=lane.guarded,
            parent=outer.worktree,
            snapshot=outer.snapshot,
            earlier=outer.merged,
            worked_in_place=outer.worked_in_place,
            merge=is_merged(node),
        )
        outcome = await host.open(request)
        if outcome.error:
            return Isolated(outcome, [_record_failure(request, node, outcome.error, lane)])
        before, failures = lane.subject, []
        lane.tree = LaneTree(request.key)
        try:
            await work()
        except StepsFailed as failure:
            failures = failure.results
        except Exited:
            # The group did not reach its end, so its changes stay on its branch.
            if error := (await host.close(request, passed=False)).error:
                raise Halted(f"line {node.line}: {error}", [request.key]) from None
            raise
        finally:
            lane.tree = outer
        subject = () if lane.subject is before else lane.subject
        passed = not failures and await self._has_passed(node, subject)
        if passed and request.merge:
            await outer.wait_for_turn()
        outcome = await host.close(request, passed=passed)
        if outcome.error:
            failures = [*failures, _record_failure(request, node, outcome.error, lane)]
        elif passed and request.merge and outer.snapshot:
            outer.merged += (request.key,)
        return Isolated(outcome, failures)

    async def _has_passed(self, node: plan.Node, results: Sequence[Result]) -> bool:
        """A verdict that a guard will ask for is asked now, since it decides the merge too."""
        for leaf in (leaf for result in results for leaf in result.leaves()):
            if leaf.outcome.status == "failed" or (
                id(node) in self._tested and await self._guards.passed(leaf) is False
            ):
                return False
        return True

    @cached_property
    def _tested(self) -> set[int]:
        """The identities of the nodes whose outcome a guard tests, alone or as a group's."""
        tested: set[int] = set()
        stack = [node for node in self._plan.nodes() if node.guarded]
        while stack:
            if id(node := stack.pop()) not in tested:
                tested.add(id(node))
                stack += self._last_parts(node)
        return tested

    def _last_parts(self, node: plan.Node) -> Iterator[plan.Node]:
        if isinstance(node, plan.SubFlow):
            yield self._plan.subflows[node.file]
        elif isinstance(node, plan.Sequence):
            yield from [n for n in node.items if not isinstance(n, plan.Checkpoint | plan.Test)][
                -1:
            ]
        elif not (isinstance(node, plan.Each) and node.skips_failed):
            yield from plan.children(node)


def _record_failure(request: WorktreeRequest, node: plan.Node, error: str, lane: Lane) -> Result:
    result = Result(request.key, node.id, WORKTREE_LABEL, Outcome("failed", error, error), node.var)
    lane.completed.append(result)
    lane.bind(result)
    return result
