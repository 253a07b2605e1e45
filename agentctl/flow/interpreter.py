"""Runs a Plan. Every effect goes through the Host, so the same answers give the same run.

`Interpreter._run` dispatches on the node's type. `steps.py` runs a single step, `lane.py` holds the
state of each parallel path, `guard_evaluator.py` chooses branches, and `worktrees.py` isolates
groups and orders their merges.
"""

import asyncio
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from agentctl.core.errors import ExitCode
from agentctl.core.events import Decided, EachStarted, Notice, Outcome, RunStatus
from agentctl.core.limits import STEPS_PER_RUN
from agentctl.flow import checkpoints, plan, steps
from agentctl.flow.exits import Exited
from agentctl.flow.failures import StepsFailed, describe_failure, keys_to_redo
from agentctl.flow.guard_evaluator import GuardEvaluator, results_tested
from agentctl.flow.host import Halted, Host, Paused
from agentctl.flow.lane import Lane, SharedVariable
from agentctl.flow.requirements import with_requirements
from agentctl.flow.results import Result, as_text, split_elements
from agentctl.flow.skipped_elements import (
    FailedElement,
    errors_field,
    failed_elements,
    skipped_notice,
)
from agentctl.flow.worktrees import WORKTREE_LABEL, LaneTrees, WorktreeRunner

# How many elements of an `each` are active at once; the Host limits how many really run.
_MAX_ACTIVE_ELEMENTS = 2000
# Fewer where each has a checkout on the disk.
_MAX_ACTIVE_WORKTREES = 100
_EXIT_CODES = {
    "failed": ExitCode.FAILED,
    "paused": ExitCode.PAUSED,
    "interrupted": ExitCode.INTERRUPTED,
}


class RunOutcome(msgspec.Struct):
    status: RunStatus
    output: str
    variables: dict[str, str]
    steps: list[Result]
    error: str | None = None
    redo: tuple[str, ...] = ()
    chosen_code: int = 0
    """The code of the `exit` that ended the run."""

    @property
    def exit_code(self) -> int:
        return int(_EXIT_CODES.get(self.status, self.chosen_code))


class _Jump(Exception):
    def __init__(self, target: int) -> None:
        self.target = target


class _StepLimit:
    """Counts steps as they start, and those of an `each` as soon as its list is known."""

    def __init__(self) -> None:
        self._started = 0
        self._expected = 0
        self._lanes = 0

    def count(self, *, started: int = 0, expected: int = 0, lanes: int = 0) -> None:
        self._started += started
        self._expected += expected
        # Elements that run no step are bounded too, with room for the lists around them.
        self._lanes += lanes
        if max(self._started, self._expected, self._lanes // 2) > STEPS_PER_RUN:
            raise Halted(f"the run is past the limit of {STEPS_PER_RUN:,} steps")


class Interpreter:
    def __init__(self, flow: plan.Plan, values: Mapping[str, str], host: Host) -> None:
        """`values` holds the parameters that the Plan does not store: secrets and RUN_DIR."""
        self._plan = flow
        self._host = host
        self._guards = GuardEvaluator(host, flow.context_characters)
        self._worktrees = WorktreeRunner(flow, host, self._guards)
        self._lane = Lane(flow.file, {**flow.values, **values})
        self._limit = _StepLimit()
        self.will_fail = False
        """A lane has ended in a way that fails the run, whatever the other lanes do."""

    async def run(self) -> RunOutcome:
        try:
            exited = await self._run_to_exit()
            self._lane.failures.raise_for_unhandled(self._lane.completed)
        except Paused:
            return self.outcome("paused")
        except Halted as halt:
            return self.outcome("failed", str(halt), halt.redo)
        except StepsFailed as failure:
            failed = failure.failed_steps()
            error = "\n".join(map(describe_failure, failed))
            return self.outcome("failed", error, keys_to_redo(failed))
        if exited is None:
            return self.outcome("completed")
        self._host.note(Notice(f"The flow exits with code {exited.code} ({exited.place})."))
        return replace(self.outcome("completed"), output=exited.output, chosen_code=exited.code)

    async def _run_to_exit(self) -> Exited | None:
        """Run the whole flow. Returns the `exit` that ended it, if one did."""
        try:
            await self._run(self._plan.body, self._lane)
        except Exited as exited:
            return exited
        return None

    def outcome(
        self, status: RunStatus, error: str | None = None, redo: Sequence[str] = ()
    ) -> RunOutcome:
        """The run's outcome so far. It can also be read after a cancellation."""
        lane = self._lane
        output = _join_text(lane.subject) if status == "completed" else ""
        variables = {name: result.text for name, result in lane.variables.items()}
        return RunOutcome(status, output, variables, lane.completed, error, tuple(redo))

    async def _run(self, node: plan.Node, lane: Lane, entry: int | None = None) -> None:
        """Run a node. After a jump, `entry` is the step inside it at which to begin."""
        for signal in node.waits:
            await lane.receive(signal)
        was_guarded = lane.guarded
        lane.guarded |= node.guarded
        try:
            if isinstance(node, plan.Sequence):
                await self._sequence(node, lane, entry)
            elif isinstance(node, plan.Choice):
                await self._choice(node, lane, entry)
            elif isinstance(node, plan.Checkpoint):
                await self._checkpoint(node, lane, jumped_to=entry is not None)
            else:
                await self._run_from_start(node, lane)
        except StepsFailed as failure:
            lane.subject = tuple(dict.fromkeys((*lane.subject, *failure.results)))
            if not node.guarded:
                raise
            lane.release_waiters(plan.children(node))
        finally:
            lane.guarded = was_guarded
            if node.var and isinstance(node, plan.Sequence | plan.Choice):
                text = _join_text(lane.subject)
                lane.variables[node.var] = _group_result(node, node.var, text, lane.subject)
        lane.send(node.publishes)

    async def _run_from_start(self, node: plan.Node, lane: Lane) -> None:
        """Run a node that a jump cannot enter in the middle."""
        match node:
            case plan.CallAgent() | plan.RunCommand():
                if (result := await self._step(node, lane)).outcome.status == "failed":
                    raise StepsFailed([result])
            case plan.Parallel():
                await self._parallel(node, lane)
            case plan.Each():
                await self._each(node, lane)
            case plan.Worktree():
                await self._worktree(node, lane)
            case plan.SubFlow():
                await self._subflow(node, lane)
            case plan.Test():
                await self._guards.test(node, lane.next_key(node), lane)
                lane.failures.mark_handled(results_tested([node.guard], lane))
            case plan.Jump():
                self._limit.count(started=1)
                lane.count_pass(node)
                raise _Jump(node.target)
            case plan.Exit():
                raise Exited(node, lane.file, lane.render_or_halt(node.output, node))

    async def _step(self, node: plan.Step, lane: Lane) -> Result:
        if not (isinstance(node, plan.CallAgent) and node.isolated):
            return await self._step_in_place(node, lane)

        async def work() -> None:
            await self._step_in_place(node, lane)

        await self._worktrees.run(node, lane, work)
        return lane.subject[0]

    async def _worktree(self, node: plan.Worktree, lane: Lane) -> None:
        before = lane.subject
        ended = await self._worktrees.run(node, lane, lambda: self._run(node.body, lane))
        subject = () if lane.subject is before else lane.subject
        parts = dict.fromkeys((*subject, *ended.failures))
        result = _group_result(node, WORKTREE_LABEL, _join_text(subject), list(parts))
        result.own_fields = {"branch": ended.outcome.branch, "diff": ended.outcome.diff}
        lane.subject = (result,)
        if node.var:
            lane.variables[node.var] = result
        if ended.failures:
            raise StepsFailed([result])

    async def _step_in_place(self, node: plan.Step, lane: Lane) -> Result:
        self._limit.count(started=1)
        if isinstance(node, plan.CallAgent):
            result = await steps.call_agent(node, self._plan, lane, self._host)
        else:
            result = await steps.run_command(node, lane, self._host)
        lane.completed.append(result)
        lane.bind(result)
        return result

    async def _sequence(self, node: plan.Sequence, lane: Lane, entry: int | None) -> None:
        index = 0
        while index < len(node.items):
            if entry is not None:
                target = bisect_right(node.items, entry, key=lambda item: item.id) - 1
                lane.release_waiters(node.items[index:target] if lane.shared else ())
                index = target
            try:
                await self._run(node.items[index], lane, entry)
                index, entry = index + 1, None
            except _Jump as jump:
                if not node.id <= jump.target <= node.last:
                    raise
                entry = jump.target

    async def _choice(self, node: plan.Choice, lane: Lane, entry: int | None) -> None:
        if entry is not None and entry != node.id:
            body = next(b.body for b in node.branches if b.body.id <= entry <= b.body.last)
            await self._run(body, lane, entry)
            return
        key = lane.next_key(node)
        taken = await self._guards.choose(node, key, lane)
        self._host.note(Decided(key, tuple(taken)))
        tested = results_tested(node.guards, lane)
        if taken:
            lane.failures.mark_handled(tested)
        else:
            deferred = set(node.defers)
            lane.failures.unmatched += (result for result in tested if result.var not in deferred)
            lane.failures.raise_for_unmatched()
        subject, answer = lane.subject, lane.last_action
        for index in taken:
            lane.subject, lane.last_action = subject, answer
            await self._run(node.branches[index].body, lane)

    async def _checkpoint(self, node: plan.Checkpoint, lane: Lane, jumped_to: bool) -> None:
        if not jumped_to:
            lane.passes[node.id] = 1
        while node.stops:
            self._limit.count(started=1)
            stop = checkpoints.build_request(node, lane)
            reply = await self._host.ask(stop)
            if reply.action == "jump" and reply.step:
                raise _Jump(reply.step)
            if reply.action == "edit" and reply.variable:
                checkpoints.edit_variable(reply.variable, reply.text or "", lane)
            elif reply.action == "repeat" and reply.step:
                await self._repeat(reply.step, node, lane)
            else:
                checkpoints.apply_reply(stop, reply, lane)
                return

    async def _repeat(self, number: int, checkpoint: plan.Checkpoint, lane: Lane) -> None:
        """Run a step again. Its result replaces the old one; the guard's subject is kept."""
        body = self._plan.subflows.get(lane.file, self._plan.body)
        # A step never leaves its worktree, so its whole group runs again.
        group = _worktree_around(body, number, checkpoint.id)
        node = group or plan.find_step(body, number)
        subject, was_guarded = lane.subject, lane.guarded
        replaced = [result for result in subject if result.step == node.id]
        lane.guarded |= node.guarded
        try:
            await self._run_from_start(node, lane)
        except StepsFailed:
            if not node.guarded:
                raise
        finally:
            lane.guarded = was_guarded
        [result] = lane.subject
        lane.failures.mark_handled(replaced)
        lane.subject = tuple(result if old in replaced else old for old in subject)

    async def _parallel(self, node: plan.Parallel, lane: Lane) -> None:
        shared = lane.shared.new_child({signal: SharedVariable() for signal in node.signals})
        trees = await self._worktrees.begin_group(node, len(node.lanes), lane)
        forks = [lane.fork(inner) for inner in node.lanes]
        senders: list[list[plan.Signal]] = [[] for _ in forks]
        for signal in node.signals:
            senders[signal.lane].append(signal)

        async def run(index: int, fork: Lane) -> Exception | None:
            fork.shared = shared
            error = await self._run_fork(node.lanes[index], fork, trees, index)
            fork.send(senders[index], error)
            return error

        try:
            errors = await asyncio.gather(*map(run, range(len(forks)), forks))
        finally:
            lane.join(forks)
        if trees:
            trees.join()
        _raise_first(errors, lane)
        lane.failures.raise_for_unmatched()

    async def _each(self, node: plan.Each, lane: Lane) -> None:
        key = lane.next_key(node)
        items = split_elements(lane.render_or_halt(node.items, node, absent=""))
        expected = len(items) and len(items) * self._min_steps(node.body)
        self._limit.count(expected=expected, lanes=len(items))
        # Let the sibling elements of an outer `each` add their lists before any work begins.
        await asyncio.sleep(0)
        self._limit.count()
        self._host.note(EachStarted(key, len(items)))
        trees = await self._worktrees.begin_group(node, len(items), lane)
        active = min(len(items), _MAX_ACTIVE_WORKTREES if trees else _MAX_ACTIVE_ELEMENTS)
        forks: list[Lane] = []
        errors: list[Exception | None] = [None] * len(items)
        waiting = iter(enumerate(items))

        async def work() -> None:
            for index, item in waiting:
                forks.append(fork := lane.fork(node.body, f"{key}.{index + 1}/"))
                fork.guarded |= node.skips_failed
                fork.variables[node.item] = element = Result.from_text(node.item, item)
                fork.add_to_history([element])
                errors[index] = await self._run_fork(node.body, fork, trees, index)

        try:
            await asyncio.gather(*(work() for _ in range(active)))
        finally:
            for fork in forks:
                lane.merge(fork)
        if trees:
            trees.join()
        ends = [() if fork.subject is lane.subject else fork.subject for fork in forks]
        if node.skips_failed:
            failed = failed_elements(items, forks, errors)
            if failed and len(failed) == len(items):
                errors = [StepsFailed(element.steps) for element in failed]
                result = _each_result(node, [])
            else:
                result = self._skip_failed(node, key, failed, ends, lane)
                for element in failed:
                    errors[element.index] = None
            result.own_fields = {"errors": errors_field(failed)}
        else:
            result = _each_result(node, ends)
        _finish_group(result, errors, lane)
        lane.failures.raise_for_unmatched()

    def _skip_failed(
        self,
        node: plan.Each,
        key: str,
        failed: Sequence[FailedElement],
        ends: list[tuple[Result, ...]],
        lane: Lane,
    ) -> Result:
        """The passed result of an `each` without its failed elements."""
        if failed:
            self._host.note(skipped_notice(key, failed, len(ends)))
        lane.failures.mark_handled(step for element in failed for step in element.steps)
        skipped = {element.index for element in failed}
        result = _each_result(node, [end for n, end in enumerate(ends) if n not in skipped])
        # A guard then finds it passed, and asks for no verdict on the elements' answers.
        result.parts = (Result.from_text("each", result.text),)
        return result

    def _min_steps(self, node: plan.Node) -> int:
        """The least number of steps that `node` runs. An inner `each` counts its own."""
        if isinstance(node, plan.SubFlow):
            return self._min_steps(self._plan.subflows[node.file])
        if isinstance(node, plan.Sequence | plan.Parallel | plan.Worktree):
            return sum(map(self._min_steps, plan.children(node)))
        return int(isinstance(node, plan.Step))

    async def _subflow(self, node: plan.SubFlow, lane: Lane) -> None:
        key = lane.next_key(node)
        arguments = {name: lane.render_or_halt(text, node) for name, text in node.arguments.items()}
        arguments[plan.RUN_DIR] = lane.values.get(plan.RUN_DIR, "")
        values = self._plan.subflow_defaults.get(node.file, {}) | arguments
        inner = Lane(node.file, values, f"{key}/", guarded=lane.guarded, tree=lane.tree)
        body = with_requirements(self._plan.subflows[node.file], node)
        try:
            error = await self._run_lane(body, inner)
        finally:
            lane.merge(inner)
        result = _group_result(node, node.file, _join_text(inner.subject), inner.subject)
        _finish_group(result, [error], lane)

    async def _run_fork(
        self, node: plan.Node, fork: Lane, trees: LaneTrees | None, index: int
    ) -> Exception | None:
        """Run a lane of a parallel group, and then pass on its turn to merge."""
        if trees:
            fork.tree = trees.trees[index]
        error = await self._run_lane(node, fork)
        if trees:
            trees.end(index, error)
        return error

    async def _run_lane(self, node: plan.Node, lane: Lane) -> Exception | None:
        """Run a lane. An error that ends it is returned, so that its siblings can finish."""
        try:
            await self._run(node, lane)
        except (StepsFailed, Paused, Halted, Exited) as error:
            is_unhandled = isinstance(error, StepsFailed) and not lane.guarded
            self.will_fail |= is_unhandled or isinstance(error, Halted)
            return error.with_traceback(None)
        return None


def _group_result(node: plan.Node, label: str, text: str, parts: Sequence[Result]) -> Result:
    result = Result(str(node.id), node.id, label, Outcome("passed", text), node.var)
    result.parts = tuple(parts)
    if len(parts) == 1 and not isinstance(node, plan.Each):
        result.own_fields = parts[0].own_fields
    return result


def _each_result(node: plan.Each, ends: list[tuple[Result, ...]]) -> Result:
    """`ends` has the results that each element ended with."""
    text = as_text([_element_value(subject) for subject in ends])
    result = _group_result(node, "each", text, [part for subject in ends for part in subject])
    result.elements = ends
    return result


def _worktree_around(body: plan.Sequence, step: int, checkpoint: int) -> plan.Worktree | None:
    """The outermost worktree group that holds the step and not the checkpoint."""
    groups = (node for node in plan.walk(body) if isinstance(node, plan.Worktree))
    return next(
        (g for g in groups if g.id < step <= g.last and not g.id < checkpoint <= g.last), None
    )


def _finish_group(result: Result, errors: Sequence[Exception | None], lane: Lane) -> None:
    if all(error is None or isinstance(error, StepsFailed) for error in errors):
        lane.bind(result)
    try:
        _raise_first(errors, lane)
    except StepsFailed as failure:
        result.parts = tuple(dict.fromkeys((*result.parts, *failure.results)))
        raise StepsFailed([result]) from None


def _join_text(results: Iterable[Result]) -> str:
    return "\n\n".join(result.text for result in results)


def _element_value(results: Sequence[Result]) -> object:
    """One element of an `each` result. A nested list stays a list, or its escapes would double."""
    match results:
        case [Result(own_fields={"branch": branch, "diff": diff}) as result] if branch:
            return {"output": result.text, "branch": branch, "diff": diff}
        case [result] if result.parts and result.text.startswith("[") and result.is_json:
            return result.data
    return _join_text(results)


def _raise_first(errors: Sequence[Exception | None], lane: Lane) -> None:
    """Raise the error that decides how a group ends, given those of its lanes."""
    failed = [r for error in errors if isinstance(error, StepsFailed) for r in error.results]
    if halts := [error for error in errors if isinstance(error, Halted)]:
        message = "\n".join(dict.fromkeys(map(str, halts)))
        raise Halted(message, [key for halt in halts for key in halt.redo])
    paused = any(isinstance(error, Paused) for error in errors)
    if paused and (lane.guarded or not failed):
        raise Paused
    # After an exit no guard runs, so a failure beside it stays unhandled and fails the run.
    if exited := next((error for error in errors if isinstance(error, Exited)), None):
        raise exited
    if failed:
        raise StepsFailed(failed)
