"""Walks a Plan. It has no effects of its own: the same answers always give the same run."""

import asyncio
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from agentctl.core.events import Decided, Outcome, Reply, RunStatus
from agentctl.core.limits import STEPS_PER_RUN
from agentctl.flow import plan, steps
from agentctl.flow.guards import Guards, failures_seen
from agentctl.flow.host import Halted, Host, Paused, Stop
from agentctl.flow.lane import Handover, Lane, Unreadable
from agentctl.flow.results import Result, as_text, elements

# Elements of one `each` that are under way at once; the Host limits how many really run.
_OPEN_ELEMENTS = 2000


@dataclass
class Ending:
    status: RunStatus
    output: str
    variables: dict[str, str]
    steps: list[Result]
    error: str | None = None
    redo: tuple[str, ...] = ()


class _Failed(Exception):
    """Steps failed. It rises to the nearest node that a guard tests, or ends the run."""

    def __init__(self, results: Iterable[Result]) -> None:
        self.results = list(dict.fromkeys(results))


class _Jump(Exception):
    def __init__(self, target: int) -> None:
        self.target = target


_LANE_ENDS = (_Failed, Paused, Halted)


class Interpreter:
    def __init__(self, flow: plan.Plan, values: Mapping[str, str], host: Host) -> None:
        """`values` holds what the Plan does not: secrets and RUN_DIR."""
        self._plan = flow
        self._host = host
        self._guards = Guards(host, flow.context_characters)
        self._lane = Lane(flow.file, {**flow.values, **values})
        self._steps = 0
        self._elements = 0

    async def run(self) -> Ending:
        try:
            await self._run(self._plan.body, self._lane)
            _raise_for_untaken(self._lane)
        except Paused:
            return self.ending("paused")
        except Halted as halt:
            return self.ending("failed", str(halt), halt.redo)
        except _Failed as failure:
            failed = [leaf for result in failure.results for leaf in result.leaves() if leaf.failed]
            redo = [k for r in failed for k in (r.key, f"{r.key}+repair", *r.verdict_keys)]
            return self.ending("failed", "\n".join(map(_describe_failure, failed)), redo)
        return self.ending("completed")

    def ending(
        self, status: RunStatus, error: str | None = None, redo: Sequence[str] = ()
    ) -> Ending:
        """The run as it stands; after a cancellation, too."""
        lane = self._lane
        output = _joined(lane.subject) if status == "completed" else ""
        variables = {name: result.text for name, result in lane.variables.items()}
        return Ending(status, output, variables, lane.trail, error, tuple(redo))

    async def _run(self, node: plan.Node, lane: Lane, entry: int | None = None) -> None:
        """`entry` is the step inside `node` at which to begin, after a jump."""
        for signal in node.waits:
            await _receive(signal, lane)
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
                await self._whole(node, lane)
        except _Failed as failure:
            lane.subject = tuple(dict.fromkeys((*lane.subject, *failure.results)))
            if not node.guarded:
                raise
        finally:
            lane.guarded = was_guarded
            if node.var and isinstance(node, plan.Sequence | plan.Choice):
                lane.variables[node.var] = _composite(
                    node, node.var, _joined(lane.subject), lane.subject
                )
        for signal in node.publishes:
            lane.handovers[signal].send(lane.variables.get(signal.var))

    async def _whole(self, node: plan.Node, lane: Lane) -> None:
        """Run a node that a jump cannot enter in the middle."""
        match node:
            case plan.CallAgent():
                self._count_step()
                _record(await steps.call_agent(node, self._plan, lane, self._host), lane)
            case plan.RunCommand():
                self._count_step()
                _record(await steps.run_command(node, lane, self._host), lane)
            case plan.Parallel():
                await self._parallel(node, lane)
            case plan.Each():
                await self._each(node, lane)
            case plan.SubFlow():
                await self._subflow(node, lane)
            case plan.Test():
                await self._guards.test(node, lane.next_key(node), lane)
                _take(failures_seen([node.guard], lane))
            case plan.Jump():
                self._count_step()
                _loop(node, lane)

    def _count_step(self) -> None:
        self._steps += 1
        if self._steps > STEPS_PER_RUN:
            raise _too_many_steps()

    async def _sequence(self, node: plan.Sequence, lane: Lane, entry: int | None) -> None:
        index = 0
        while index < len(node.items) or entry is not None:
            if entry is not None:
                index = bisect_right(node.items, entry, key=lambda item: item.id) - 1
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
        guards = [guard for branch in node.branches for guard in branch.guards]
        if taken:
            _take(failures_seen(guards, lane))
        else:
            lane.refused += failures_seen(guards, lane, but=node.defers)
            _raise_for_refused(lane)
        subject, answer = lane.subject, lane.answer
        for index in taken:
            lane.subject, lane.answer = subject, answer
            await self._run(node.branches[index].body, lane)

    async def _checkpoint(self, node: plan.Checkpoint, lane: Lane, jumped_to: bool) -> None:
        if not jumped_to:
            lane.passes[node.id] = 1
        while node.stops:
            key = lane.next_key(node)
            try:
                question = lane.render(node.question or [])
            except Unreadable as error:
                raise _unreadable(node, error) from None
            recent = [result for batch in lane.history for result in batch]
            reply = await self._host.ask(
                Stop(
                    key=key,
                    node=node,
                    file=lane.file,
                    question=question,
                    recent=recent,
                    variables=lane.variables,
                )
            )
            if not await self._steer(reply, lane):
                _answer(node, key, reply, lane)
                return

    async def _steer(self, reply: Reply, lane: Lane) -> bool:
        """Carry out a reply after which the checkpoint asks again; False for any other."""
        if reply.action == "jump" and reply.step:
            raise _Jump(reply.step)
        if reply.action == "edit" and reply.variable:
            edited = Result.of_text(reply.variable, reply.text or "")
            old = lane.variables.get(reply.variable)
            lane.variables[reply.variable] = edited
            lane.subject = tuple(edited if result is old else result for result in lane.subject)
            lane.history = tuple(
                [edited if r is old else r for r in batch] for batch in lane.history
            )
            _take([old] if old else [])
        elif reply.action == "repeat":
            body = self._plan.subflows.get(lane.file, self._plan.body)
            _take([result for result in lane.subject if result.step == reply.step])
            await self._run(plan.find_step(body, reply.step or 0), lane)
        return reply.action in ("edit", "repeat")

    async def _parallel(self, node: plan.Parallel, lane: Lane) -> None:
        handovers = {**lane.handovers, **{signal: Handover() for signal in node.signals}}
        forks = [lane.fork(inner.id) for inner in node.lanes]
        senders: list[list[plan.Signal]] = [[] for _ in forks]
        for signal in node.signals:
            senders[signal.lane].append(signal)

        async def run_lane(
            inner: plan.Node, fork: Lane, sends: list[plan.Signal]
        ) -> Exception | None:
            fork.handovers = handovers
            error = await self._to_its_end(inner, fork)
            for signal in sends:
                handovers[signal].send(fork.variables.get(signal.var), error)
            return error

        try:
            errors = await asyncio.gather(*map(run_lane, node.lanes, forks, senders))
        finally:
            for fork in forks:
                lane.variables.update(fork.variables.maps[0])
                lane.trail += fork.trail
                lane.refused += fork.refused
            lane.remember([result for fork in forks for result in fork.remembered])
            ended = (r for fork in forks if fork.subject is not lane.subject for r in fork.subject)
            lane.subject = tuple(dict.fromkeys(ended)) or lane.subject
        _raise_first(errors, lane)
        _raise_for_refused(lane)

    async def _each(self, node: plan.Each, lane: Lane) -> None:
        key = lane.next_key(node)
        try:
            items = elements(lane.render(node.items, ""))
        except Unreadable as error:
            raise _unreadable(node, error) from None
        self._elements += len(items) * _certain_steps(node.body)
        if self._elements > STEPS_PER_RUN:
            raise _too_many_steps()
        ends: list[tuple[Sequence[Result], list[Result], Exception | None]]
        ends = [((), [], None)] * len(items)
        waiting = iter(enumerate(items))

        async def work() -> None:
            for index, item in waiting:
                fork = lane.fork(node.id + 1, f"{key}.{index + 1}/")
                fork.variables[node.item] = element = Result.of_text(node.item, item)
                fork.remember([element])
                ends[index] = ((), fork.trail, None)
                error = await self._to_its_end(node.body, fork)
                ends[index] = (
                    () if fork.subject is lane.subject else fork.subject,
                    fork.trail,
                    error,
                )

        try:
            await asyncio.gather(*(work() for _ in range(min(len(items), _OPEN_ELEMENTS))))
        finally:
            lane.trail += [result for _, trail, _ in ends for result in trail]
        outputs = as_text([_joined(subject) for subject, _, _ in ends])
        parts = [result for subject, _, _ in ends for result in subject]
        _conclude(_composite(node, "each", outputs, parts), [error for _, _, error in ends], lane)

    async def _subflow(self, node: plan.SubFlow, lane: Lane) -> None:
        key = lane.next_key(node)
        try:
            values = {name: lane.render(value) for name, value in node.arguments.items()}
        except Unreadable as error:
            raise _unreadable(node, error) from None
        values[plan.RUN_DIR] = lane.values.get(plan.RUN_DIR, "")
        inner = Lane(node.file, values, f"{key}/", guarded=lane.guarded)
        try:
            ended = await self._to_its_end(self._plan.subflows[node.file], inner)
        finally:
            lane.trail += inner.trail
        _conclude(_composite(node, node.file, _joined(inner.subject), inner.subject), [ended], lane)

    async def _to_its_end(self, node: plan.Node, lane: Lane) -> Exception | None:
        """Run a lane. What ends it early is returned, so that its siblings can finish."""
        try:
            await self._run(node, lane)
        except _LANE_ENDS as error:
            return error
        return None


def _record(result: Result, lane: Lane) -> None:
    lane.trail.append(result)
    _bind(result, lane)
    if result.outcome.status == "failed":
        raise _Failed([result])


def _bind(result: Result, lane: Lane) -> None:
    lane.subject = (result,)
    if result.outcome.status != "skipped":
        lane.remember([result])
        if result.var:
            lane.variables[result.var] = result


def _composite(node: plan.Node, label: str, text: str, parts: Sequence[Result]) -> Result:
    key = str(node.id)
    return Result(key, node.id, label, Outcome("passed", text), node.var, parts=tuple(parts))


def _conclude(result: Result, errors: Sequence[Exception | None], lane: Lane) -> None:
    if all(error is None or isinstance(error, _Failed) for error in errors):
        _bind(result, lane)
    try:
        _raise_first(errors, lane)
    except _Failed as failure:
        result.parts = tuple(dict.fromkeys((*result.parts, *failure.results)))
        raise _Failed([result]) from None


def _joined(results: Iterable[Result]) -> str:
    return "\n\n".join(result.text for result in results)


async def _receive(signal: plan.Signal, lane: Lane) -> None:
    handover = lane.handovers[signal]
    await handover.ready.wait()
    if handover.error:
        raise handover.error
    if handover.result:
        lane.variables.maps[1][signal.var] = handover.result


def _loop(node: plan.Jump, lane: Lane) -> None:
    passes = lane.passes.get(node.target, 1)
    if passes >= node.max_passes:
        raise Halted(
            f"the loop at @{node.name} has not ended after {passes} passes; "
            f"allow more with @{node.name}(max=N)"
        )
    lane.passes[node.target] = passes + 1
    raise _Jump(node.target)


def _answer(node: plan.Checkpoint, key: str, reply: Reply, lane: Lane) -> None:
    if reply.action == "abort":
        raise Halted(f"nobody could answer @{node.name}, and its fallback is abort", [key])
    if reply.action == "reject" and not node.tested:
        raise Halted(f"rejected at @{node.name}", [key])
    lane.answer = reply.action
    if reply.action != "skip" and (node.var or reply.text):
        approved = reply.action == "approve"
        text = reply.text if reply.text is not None else "yes" if approved else "no"
        outcome = Outcome("passed" if approved else "failed", text)
        result = Result("", node.id, f"@{node.name}", outcome, node.var, taken=True)
        lane.remember([result])
        if node.var:
            lane.variables[node.var] = result


def _take(results: Iterable[Result]) -> None:
    for result in results:
        for leaf in result.leaves():
            leaf.taken = True


def _is_open(result: Result) -> bool:
    return any(leaf.failed and not leaf.taken for leaf in result.leaves())


def _raise_for_refused(lane: Lane) -> None:
    """A failure from before the lane began may still be taken in a sibling, so it waits."""
    own = [result for result in lane.refused if result.step >= lane.first_step and _is_open(result)]
    lane.refused = [result for result in lane.refused if result.step < lane.first_step]
    if own:
        raise _Failed(own)


def _raise_for_untaken(lane: Lane) -> None:
    """The guard that was to test a failure may have stood in a branch that did not run."""
    latest = {result.key.rpartition("/")[0] + f"/{result.step}": result for result in lane.trail}
    if untaken := [result for result in latest.values() if _is_open(result)]:
        raise _Failed(untaken)


def _raise_first(errors: Sequence[Exception | None], lane: Lane) -> None:
    """Of the reasons why lanes ended early, raise the one that decides how the group ends."""
    failed = [r for error in errors if isinstance(error, _Failed) for r in error.results]
    if halts := [error for error in errors if isinstance(error, Halted)]:
        message = "\n".join(dict.fromkeys(map(str, halts)))
        raise Halted(message, [key for halt in halts for key in halt.redo])
    paused = any(isinstance(error, Paused) for error in errors)
    if paused and (lane.guarded or not failed):
        raise Paused
    if failed:
        raise _Failed(failed)


def _certain_steps(body: plan.Sequence) -> int:
    return max(1, sum(isinstance(item, plan.CallAgent | plan.RunCommand) for item in body.items))


def _too_many_steps() -> Halted:
    return Halted(f"the run is past the limit of {STEPS_PER_RUN:,} steps")


def _unreadable(node: plan.Node, error: Unreadable) -> Halted:
    return Halted(f"line {node.line}: {error}", [error.source.key] if error.source else [])


def _describe_failure(result: Result) -> str:
    cause = result.outcome.error or "its verdict is failed, and no branch takes that"
    return f"step {result.key} ({result.label}) failed: {cause}"
