"""Compiles guards: finds what each one tests, and marks that step or checkpoint as tested."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from agentctl.flow import plan, syntax
from agentctl.flow.condition_parser import ConditionParser, ConditionScope, atoms, variables_read
from agentctl.flow.diagnostics import ParseError
from agentctl.flow.notes import note_test_of_each
from agentctl.flow.unit import CompileContext


class Preceding(msgspec.Struct, frozen=True):
    """The step and the checkpoint that a guard at the current position would test."""

    subject: plan.Node | None = None
    checkpoint: plan.Checkpoint | None = None


class GuardCompiler:
    def __init__(self, context: CompileContext) -> None:
        self._context = context
        self._report = context.report
        self._checkpoint_variables: set[str] = set()
        self._last_test: dict[str, plan.Choice] = {}
        self._true_variables: list[set[str | None]] = []
        self.labels: dict[int, plan.Checkpoint] = {}
        self.preceding = Preceding()

    def after_step(self, node: plan.Node) -> None:
        """Make `node` the next guard's subject, unless it is a group of only checkpoints."""
        has_steps = any(not isinstance(n, plan.Checkpoint) for n in plan.children(node) or [node])
        self.preceding = Preceding(
            node if has_steps else self.preceding.subject,
            self.preceding.checkpoint if isinstance(node, plan.Sequence) else None,
        )

    def after_checkpoint(self, node: plan.Checkpoint, at: int) -> None:
        self.labels[at] = node
        if node.var:
            self._checkpoint_variables.add(node.var)
        self.preceding = Preceding(self.preceding.subject, node if node.stops else None)

    @contextmanager
    def inside_branch(self, guards: list[plan.Guard]) -> Iterator[None]:
        self._true_variables.append({guard.var for guard in guards})
        yield
        self._true_variables.pop()

    def compile(self, source: syntax.Guard, node: plan.Choice | plan.Test, at: int) -> plan.Guard:
        """Compile one guard. `at` is the first alternative's offset, as all are decided there."""
        if source.condition is None:
            return plan.Guard(source.words, None, source.var)
        context = self._context
        loop = context.loops.current(at)
        scope = ConditionScope(
            context.bindings.offsets,
            self._checkpoint_variables,
            self.preceding.checkpoint is not None,
            None if loop is None else self.labels[loop].id,
            context.checks_names,
        )
        reader = ConditionParser(self._report, context.templates, scope)
        routes = isinstance(node, plan.Choice) and node.route is not None
        parse = reader.parse_judged if routes else reader.parse
        try:
            condition = parse(source.condition)
        except ParseError as error:
            self._report.add_parse_error(error)
            return plan.Guard(source.words, None, source.var)
        for variable in variables_read(condition):
            context.record_read(variable, source.condition.at, node, quiet=True)
        for atom in atoms(condition):
            self._record_test(atom, source.at, node)
            self._record_comparison(atom, source.condition.at)
            if isinstance(atom, plan.Truthy | plan.Compare):
                for variable in variables_read(atom):
                    if variable.path or isinstance(atom, plan.Truthy):
                        note_test_of_each(variable, source.at, context.bindings, self._report)
        self._warn_if_it_cannot_hold(condition, source)
        return plan.Guard(source.words, condition, source.var)

    def _record_test(self, atom: plan.Condition, at: int, node: plan.Choice | plan.Test) -> None:
        match atom:
            case plan.Approved() if self.preceding.checkpoint:
                self.preceding.checkpoint.tested = True
            case plan.Judged():
                is_available = self._context.bindings.is_available
                atom.variables = [name for name in atom.variables if is_available(name, at, node)]
            case plan.Passed(var=str(name)):
                self._record_outcome_test(name, at, node)
            case plan.Passed() if self.preceding.subject:
                self.preceding.subject.guarded = True
            case plan.Passed() if self._context.checks_names:
                message = "no step comes before this guard, so there is no outcome to test"
                self._report.error(at, message, "Put the step that it tests before it.")

    def _record_comparison(self, atom: plan.Condition, at: int) -> None:
        if isinstance(atom, plan.Compare) and atom.operator in ("==", "!="):
            match atom.left, atom.right:
                case ([plan.Variable(filter="") as variable], [str(value)]) | (
                    [str(value)],
                    [plan.Variable(filter="") as variable],
                ):
                    requirements = self._context.requirements
                    requirements.require_possible(variable, variable.path, value.strip(), at)

    def _record_outcome_test(self, name: str, at: int, node: plan.Choice | plan.Test) -> None:
        self._context.requirements.require_outcome(name, at)
        earlier = self._last_test.pop(name, None)
        binding = self._context.bindings.lookup(name)
        if earlier and earlier is not node and (binding is None or binding.latest < earlier.id):
            earlier.defers.append(name)
        if isinstance(node, plan.Choice):
            self._last_test[name] = node

    def _warn_if_it_cannot_hold(self, condition: plan.Condition, source: syntax.Guard) -> None:
        match condition:
            case plan.Not(plan.Truthy([plan.Variable(name, (), filter="")])) if any(
                name in names for names in self._true_variables
            ):
                message = f"this guard never holds: it is in the branch where {name!r} is true"
                hint = f"To bind {name} without guarding, write (if ...):{name} -> instead of ~>."
                self._report.warning(source.at, message, hint, len(source.words) + len("(if )"))
