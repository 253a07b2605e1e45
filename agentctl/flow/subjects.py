"""Compiles guards: finds what each one tests, and marks that step or checkpoint as tested."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from agentctl.flow import plan, syntax
from agentctl.flow.conditions import ConditionReader, Surroundings, atoms, variables_read
from agentctl.flow.diagnostics import Problem
from agentctl.flow.unit import Context


@dataclass(frozen=True)
class Behind:
    """What a guard at the current place would look back at."""

    subject: plan.Node | None = None
    checkpoint: plan.Checkpoint | None = None


class Subjects:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._report = context.report
        self._answers: set[str] = set()
        self._last_test: dict[str, plan.Choice] = {}
        self._holding: list[set[str | None]] = []
        self.labels: dict[int, plan.Checkpoint] = {}
        self.behind = Behind()

    def after_step(self, node: plan.Node) -> None:
        """`node` may be a group. One of checkpoints alone is no subject."""
        works = any(not isinstance(n, plan.Checkpoint) for n in plan.children(node) or [node])
        self.behind = Behind(
            node if works else self.behind.subject,
            self.behind.checkpoint if isinstance(node, plan.Sequence) else None,
        )

    def after_checkpoint(self, node: plan.Checkpoint, at: int) -> None:
        self.labels[at] = node
        if node.var:
            self._answers.add(node.var)
        self.behind = Behind(self.behind.subject, node if node.stops else None)

    @contextmanager
    def under(self, guards: list[plan.Guard]) -> Iterator[None]:
        self._holding.append({guard.var for guard in guards})
        yield
        self._holding.pop()

    def guard(self, source: syntax.Guard, node: plan.Choice | plan.Test, at: int) -> plan.Guard:
        """`at` is where the first of its alternatives stands, since all are decided there."""
        if source.condition is None:
            return plan.Guard(source.words, None, source.var)
        context = self._context
        loop = context.loops.current(at)
        around = Surroundings(
            context.bindings.places,
            self._answers,
            self.behind.checkpoint is not None,
            None if loop is None else self.labels[loop].id,
            context.checks_names,
        )
        reader = ConditionReader(self._report, context.templates, around)
        routes = isinstance(node, plan.Choice) and node.route is not None
        try:
            condition = reader.words(source.condition) if routes else reader.read(source.condition)
        except Problem as problem:
            self._report.problem(problem)
            return plan.Guard(source.words, None, source.var)
        for variable in variables_read(condition):
            context.read(variable, source.condition.at, node, quiet=True)
        for atom in atoms(condition):
            self._note_test(atom, source.at, node)
        self._warn_if_it_cannot_hold(condition, source)
        return plan.Guard(source.words, condition, source.var)

    def _note_test(self, atom: plan.Condition, at: int, node: plan.Choice | plan.Test) -> None:
        match atom:
            case plan.Approved() if self.behind.checkpoint:
                self.behind.checkpoint.tested = True
            case plan.Judged():
                reach = self._context.bindings.reach
                atom.variables = [name for name in atom.variables if reach(name, at, node)]
            case plan.Passed(var=str(name)):
                self._note_outcome(name, at, node)
            case plan.Passed() if self.behind.subject:
                self.behind.subject.guarded = True
            case plan.Passed() if self._context.checks_names:
                message = "no step stands before this guard, so there is no outcome to test"
                self._report.error(at, message, "Put the step that it tests before it.")

    def _note_outcome(self, name: str, at: int, node: plan.Choice | plan.Test) -> None:
        self._context.needs.outcome(name, at)
        earlier = self._last_test.pop(name, None)
        binding = self._context.bindings.on_path(name)
        if earlier and earlier is not node and (binding is None or binding.latest < earlier.id):
            earlier.defers.append(name)
        if isinstance(node, plan.Choice):
            self._last_test[name] = node

    def _warn_if_it_cannot_hold(self, condition: plan.Condition, source: syntax.Guard) -> None:
        match condition:
            case plan.Not(plan.Truthy([plan.Variable(name, ())])) if any(
                name in names for names in self._holding
            ):
                self._report.warning(
                    source.at,
                    f"this guard never holds: it stands in the branch where {name!r} is true",
                    f"To bind {name} without guarding, write (if ...):{name} -> instead of ~>.",
                    len(source.words) + len("(if )"),
                )
