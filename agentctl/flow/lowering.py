"""One file's syntax tree to Plan nodes, checking names and variables on the way."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from agentctl.core.agent import AgentSpec
from agentctl.core.limits import NESTING_LEVELS
from agentctl.core.text import did_you_mean
from agentctl.flow import plan, shell, syntax
from agentctl.flow.bindings import Bindings, Scope
from agentctl.flow.conditions import ConditionReader, Surroundings, atoms, variables_read
from agentctl.flow.definitions import Agents
from agentctl.flow.diagnostics import Problem, Reporter
from agentctl.flow.loops import Loops
from agentctl.flow.options import AGENT_OPTIONS, CHECKPOINT_OPTIONS, COMMAND_OPTIONS, read_options
from agentctl.flow.plan import Template, Variable
from agentctl.flow.scanner import too_deep
from agentctl.flow.syntax import Text
from agentctl.flow.templates import FlowParameter, Templates, unescape


@dataclass
class Unit:
    """A compiled file."""

    file: str
    body: plan.Sequence
    parameters: dict[str, FlowParameter]
    declared: list[str]
    schedules: list[str]
    steps: int
    """Sub-flows included."""
    depth: int


@dataclass
class Context:
    report: Reporter
    templates: Templates
    bindings: Bindings
    loops: Loops
    agents: Agents
    number_agent: Callable[[AgentSpec], int]
    load_subflow: Callable[[Text, int], Unit | None]
    checks_names: bool
    depth: int
    """Of the step that calls this flow."""


class Lowering:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._report = context.report
        self._bindings = context.bindings
        self._count = 0
        self._depth = context.depth
        self._subject: plan.Node | None = None
        self._checkpoint: plan.Checkpoint | None = None
        self._labels: dict[int, plan.Checkpoint] = {}
        self._answers: set[str] = set()
        self._binders: dict[str, list[plan.Node]] = defaultdict(list)
        self._uses: list[tuple[Variable, tuple[plan.Node, ...] | None, bool]] = []
        self._last_test: dict[str, plan.Choice] = {}
        self._outcomes_tested: list[tuple[str, tuple[plan.Node, ...] | None]] = []
        self.steps = 0
        self.deepest = context.depth

    def body(self, source: syntax.Sequence) -> plan.Sequence:
        body = self._sequence(source)
        self._bindings.check_waits()
        self._apply_uses()
        _mark_ending(body)
        return body

    def _node(self, source: syntax.Node) -> plan.Node:
        node: plan.Node
        match source:
            case syntax.Step():
                node = self._command(source) if source.agent == "Bash" else self._call(source)
            case syntax.Checkpoint():
                return self._checkpoint_or_jump(source)
            case syntax.Test():
                return self._test(source)
            case syntax.SubFlow():
                node = self._subflow(source)
            case _:
                node = self._nested(source)
        node.last = self._count
        self._bind(node.var, node)
        if any(not isinstance(item, plan.Checkpoint) for item in plan.children(node) or [node]):
            self._subject = node
        if not isinstance(node, plan.Sequence):
            self._checkpoint = None
        return node

    def _nested(
        self, source: syntax.Choice | syntax.Sequence | syntax.Parallel | syntax.Each
    ) -> plan.Node:
        if isinstance(source, syntax.Parallel):
            return self._parallel(source)
        self._depth += 1
        self.deepest = max(self.deepest, self._depth)
        if self._depth > NESTING_LEVELS:
            raise too_deep(self._report, source.at)
        node: plan.Node
        match source:
            case syntax.Choice():
                node = self._choice(source)
            case syntax.Each():
                node = self._each(source)
            case _:
                node = self._sequence(source)
        self._depth -= 1
        return node

    def _number(self, node: plan.Node, at: int, var: str | None) -> None:
        self._count += 1
        node.id = node.last = self._count
        node.line, node.var = self._report.line(at), var

    def _bind(self, name: str | None, node: plan.Node) -> None:
        if name:
            self._bindings.bind(name, node)
            self._binders[name].append(node)

    def _template(self, text: Text, reader: plan.Node, *, listed: bool = False) -> Template:
        placed = self._context.templates.read(text, shell=isinstance(reader, plan.RunCommand))
        for variable, at in placed.reads:
            self._read(variable, at, reader, listed=listed)
        return placed.template

    def _read(
        self,
        variable: Variable,
        at: int,
        reader: plan.Node,
        *,
        listed: bool = False,
        quiet: bool = False,
    ) -> None:
        if self._context.checks_names:
            self._bindings.read(variable, at, reader, quiet=quiet)
        if (variable.path or listed) and not variable.own:
            self._uses.append((variable, self._bindings.binders(variable.name), listed))

    def _apply_uses(self) -> None:
        """Tell each step what later steps need of it. A loop or a sibling may supply any binder."""
        for variable, binders, listed in self._uses:
            path = variable.path[:-1] if variable.path[-1:] == ("length",) else variable.path
            for binder in self._all_binders(variable.name, binders):
                if not isinstance(binder, plan.CallAgent):
                    continue
                if any(isinstance(part, str) for part in path):
                    if path not in binder.fields:
                        binder.fields.append(path)
                elif path or listed:
                    binder.listed = True
        for name, binders in self._outcomes_tested:
            for binder in self._all_binders(name, binders):
                binder.guarded = True
                if isinstance(binder, plan.Checkpoint):
                    binder.tested = True

    def _all_binders(self, name: str, known: tuple[plan.Node, ...] | None) -> list[plan.Node]:
        return self._binders[name] if known is None or self._context.loops.ends else list(known)

    def _call(self, source: syntax.Step) -> plan.CallAgent:
        if source.agent == "auto" and self._context.checks_names:
            message = "`auto` needs search by meaning, which this release does not have"
            self._report.error(source.at, message, "Name an agent; `agentctl list` shows them.", 4)
            source.agent = "general-purpose"
        agent = self._context.agents.resolve(source.agent, source.at)
        node = plan.CallAgent(
            self._context.number_agent(agent),
            source.agent,
            [],
            **read_options(source.options, AGENT_OPTIONS, self._report),
        )
        self._number(node, source.at, source.var)
        self._context.agents.check_model(node.model or agent.model, source.at)
        self.steps += 1
        if source.prompt:
            node.prompt = self._template(source.prompt, node)
        return node

    def _command(self, source: syntax.Step) -> plan.RunCommand:
        node = plan.RunCommand(
            [], "", **read_options(source.options, COMMAND_OPTIONS, self._report)
        )
        self._number(node, source.at, source.var)
        self.steps += 1
        if source.prompt:
            node.command = self._template(source.prompt, node)
        node.script = shell.script_for(node.command)
        if shell.evaluates_values(node.command):
            self._report.warning(
                source.at,
                "this command hands a value to eval or another shell, which runs it as code",
                "Pass it as an argument: sh -c 'echo \\\"$1\\\"' sh {value}.",
                len(source.agent),
            )
        return node

    def _checkpoint_or_jump(self, source: syntax.Checkpoint) -> plan.Node:
        loops = self._context.loops
        if source.at in loops.targets:
            label = self._labels[loops.targets[source.at]]
            jump = plan.Jump(source.name, label.id, label.max_passes)
            self._number(jump, source.at, None)
            return jump
        options = read_options(source.options, CHECKPOINT_OPTIONS, self._report)
        node = plan.Checkpoint(source.name, **options)
        self._number(node, source.at, source.var)
        self._labels[source.at] = node
        if source.question:
            node.question = self._template(source.question, node)
        if source.at in loops.ends:
            node.stops = bool(source.question or source.var)
        elif "max_passes" in options:
            message = f"nothing jumps back to @{source.name}, so max has no effect"
            self._report.warning(source.at, message, f"Add a branch: (if failed)~> @{source.name}")
        if source.var:
            self._answers.add(source.var)
        self._bind(source.var, node)
        self._checkpoint = node if node.stops else None
        return node

    def _subflow(self, source: syntax.SubFlow) -> plan.SubFlow:
        node = plan.SubFlow(unescape(source.path.raw), {})
        self._number(node, source.at, source.var)
        for argument in source.arguments:
            if not argument.name or argument.name in node.arguments:
                self._report.error(
                    argument.at, "each argument needs a name of its own", 'Write KEY="value".'
                )
            elif isinstance(argument.value, Text):
                node.arguments[argument.name] = self._template(argument.value, node)
        unit = self._context.load_subflow(source.path, self._depth + 1)
        if unit is not None:
            node.file = unit.file
            self.steps += unit.steps
            self.deepest = max(self.deepest, self._depth + 1 + unit.depth)
            if self.deepest > NESTING_LEVELS:
                raise too_deep(self._report, source.at)
            self._match_arguments(source, node, unit)
        return node

    def _match_arguments(self, source: syntax.SubFlow, node: plan.SubFlow, unit: Unit) -> None:
        known = [*unit.parameters, *unit.declared]
        for argument in source.arguments:
            if argument.name and argument.name not in known:
                hint = (
                    did_you_mean(argument.name, known) or "Use it there, or declare it in `params`."
                )
                message = f"{unit.file} has no parameter {argument.name}"
                self._report.error(argument.at, message, hint, len(argument.name))
        for name, parameter in unit.parameters.items():
            if name not in node.arguments and parameter.default is None:
                message = f"{unit.file} needs a value for {name}"
                self._report.error(source.at, message, f'Add {name}="...".', len("flow"))
            node.arguments.setdefault(name, [parameter.default or ""])

    def _sequence(self, source: syntax.Sequence) -> plan.Sequence:
        first = self._count + 1
        items = []
        for item in source.items:
            items.append(self._node(item))
        line = self._report.line(source.at)
        return plan.Sequence(items, id=first, last=self._count, line=line, var=source.var)

    def _parallel(self, source: syntax.Parallel) -> plan.Parallel:
        node = plan.Parallel([], id=self._count + 1, line=self._report.line(source.at))
        before = self._subject, self._checkpoint
        scopes = []
        with self._bindings.fork(source) as fork:
            for fork.lane, lane in enumerate(source.lanes):
                self._subject, self._checkpoint = before
                with self._bindings.apart() as scope:
                    node.lanes.append(self._node(lane))
                scopes.append(scope)
        self._bindings.wire(fork, node)
        seen: set[str] = set()
        for lane, scope in zip(source.lanes, scopes, strict=True):
            for name in sorted(seen.intersection(scope)):
                message = f"two parallel lanes bind {name!r}; the later lane's value is kept"
                self._report.warning(lane.at, message, "Give each lane a variable of its own.")
            seen.update(scope)
            self._bindings.adopt(scope)
        return node

    def _each(self, source: syntax.Each) -> plan.Each:
        node = plan.Each([], source.item, plan.Sequence([]))
        self._number(node, source.at, source.var)
        node.items = self._list_or_subject(source.items, node, listed=True)
        with self._bindings.apart():
            self._bindings.bind(source.item, node)
            node.body = self._sequence(source.body)
        return node

    def _list_or_subject(self, text: Text, node: plan.Node, *, listed: bool) -> Template:
        if text.raw in self._bindings.places:
            text = Text(text.at - 1, f"{{{text.raw}}}")
        template = self._template(text, node, listed=listed)
        written = self._report.text[text.at - 1 : text.at] not in "\"'"
        if self._context.checks_names and written and template == [text.raw]:
            hint = did_you_mean(text.raw.strip("{}"), self._bindings.places)
            self._report.error(text.at, f"no step binds {text.raw}", hint, len(text.raw))
        return template

    def _test(self, source: syntax.Test) -> plan.Test:
        node = plan.Test(plan.Guard("", None))
        self._number(node, source.at, None)
        node.guard = self._guard(syntax.Guard(source.at, source.condition, source.var), node)
        node.var = source.var
        self._bind(source.var, node)
        return node

    def _choice(self, source: syntax.Choice) -> plan.Choice:
        node = plan.Choice([])
        self._number(node, source.at, None)
        if source.route:
            node.route = self._list_or_subject(source.route, node, listed=False)
        guards = [
            [self._guard(guard, node) for guard in branch.guards] for branch in source.branches
        ]
        for guard in (guard for row in guards for guard in row):
            self._bind(guard.var, node)
        before = self._subject, self._checkpoint
        reaching: list[Scope] = []
        for row, branch in zip(guards, source.branches, strict=True):
            self._subject, self._checkpoint = before
            with self._bindings.apart() as scope:
                body = self._sequence(branch.body)
            node.branches.append(plan.Branch(row, body))
            self._bindings.adopt_as_possible(scope)
            if not (body.items and isinstance(body.items[-1], plan.Jump)):
                reaching.append(scope)
        if reaching and node.exhaustive:
            for name in reaching[0]:
                if all(name in scope and scope[name].certain for scope in reaching):
                    self._bindings.make_certain(name)
        node.var = source.var
        return node

    def _guard(self, source: syntax.Guard, node: plan.Choice | plan.Test) -> plan.Guard:
        if source.condition is None:
            return plan.Guard(source.words, None, source.var)
        loop = self._context.loops.current(source.at) if "attempts" in source.words else None
        label = self._labels.get(loop) if loop is not None else None
        around = Surroundings(
            self._bindings.places,
            self._answers,
            self._checkpoint is not None,
            label.id if label else None,
        )
        reader = ConditionReader(self._report, self._context.templates, around)
        routes = isinstance(node, plan.Choice) and node.route is not None
        try:
            condition = reader.words(source.condition) if routes else reader.read(source.condition)
        except Problem as problem:
            self._report.problem(problem)
            return plan.Guard(source.words, None, source.var)
        for variable in variables_read(condition):
            self._read(variable, source.condition.at, node, quiet=True)
        for atom in atoms(condition):
            self._note_test(atom, source, node)
        return plan.Guard(source.words, condition, source.var)

    def _note_test(
        self, atom: plan.Condition, source: syntax.Guard, node: plan.Choice | plan.Test
    ) -> None:
        match atom:
            case plan.Approved() if self._checkpoint:
                self._checkpoint.tested = True
            case plan.Judged():
                reach = self._bindings.reach
                atom.variables = [name for name in atom.variables if reach(name, source.at, node)]
            case plan.Passed(var=str(name)):
                self._outcomes_tested.append((name, self._bindings.binders(name)))
                earlier = self._last_test.pop(name, None)
                binders = self._bindings.binders(name) or ()
                if earlier and earlier is not node and all(b.id < earlier.id for b in binders):
                    earlier.defers.append(name)
                if isinstance(node, plan.Choice):
                    self._last_test[name] = node
            case plan.Passed() if self._subject:
                self._subject.guarded = True
            case plan.Passed() if self._context.checks_names:
                message = "no step stands before this guard, so there is no outcome to test"
                self._report.error(source.at, message, "Put the step that it tests before it.")


def _mark_ending(node: plan.Node) -> None:
    """A bare checkpoint that ends the flow has nothing left to approve."""
    while isinstance(node, plan.Sequence | plan.Choice) and plan.children(node):
        node = plan.children(node)[-1]
    if isinstance(node, plan.Checkpoint) and not (node.question or node.var or node.fallback):
        node.stops = False
