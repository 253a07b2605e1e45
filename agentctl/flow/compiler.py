"""Flow text to a Plan, or to every problem that stands in the way."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from agentctl.core.agent import AgentSpec
from agentctl.core.errors import InvalidInput
from agentctl.core.limits import NESTING_LEVELS
from agentctl.flow.bindings import Bindings
from agentctl.flow.definitions import Agents, Library
from agentctl.flow.diagnostics import Diagnostic, GiveUp, Reporter
from agentctl.flow.forms import FlowText, find_form, normalise
from agentctl.flow.header import declared_parameters
from agentctl.flow.loops import find_loops
from agentctl.flow.lowering import Lowering
from agentctl.flow.needs import Needs
from agentctl.flow.parser import parse
from agentctl.flow.plan import Plan
from agentctl.flow.schedule import read_schedule
from agentctl.flow.size import check_text, too_deep
from agentctl.flow.syntax import Text
from agentctl.flow.templates import FlowParameter, Templates, unescape
from agentctl.flow.unit import Context, Unit


@dataclass
class Compiled:
    plan: Plan | None
    """None when there are errors."""
    diagnostics: list[Diagnostic]
    parameters: dict[str, FlowParameter] = field(default_factory=dict)
    declared: list[str] = field(default_factory=list)
    """Parameters that the frontmatter names, used or not."""


def compile_flow(
    source: FlowText, library: Library | None, values: Mapping[str, str] | None = None
) -> Compiled:
    """Without a library, names of agents, variables and other flows are not checked."""
    values = values or {}
    compiler = _Compiler(library)
    try:
        unit = compiler.unit(source, values, depth=0)
    except GiveUp:
        unit = None
    files = list(dict.fromkeys([source.file, *(found.file for found in compiler.found)]))
    found = sorted(compiler.found, key=lambda d: (files.index(d.file), d.line, d.column))
    if unit is None or any(diagnostic.severity == "error" for diagnostic in found):
        return Compiled(None, found)
    known = {
        p.name: values.get(p.name, p.default) for p in unit.parameters.values() if not p.secret
    }
    plan = Plan(
        file=source.file,
        body=unit.body,
        agents=list(compiler.agents),
        subflows={file: sub.body for file, sub in compiler.subflows.items()},
        subflow_defaults={file: sub.defaults for file, sub in compiler.subflows.items()},
        values={name: value for name, value in known.items() if value is not None},
        secrets=[p.name for p in unit.parameters.values() if p.secret],
        schedules=unit.schedules,
    )
    return Compiled(plan, found, unit.parameters, unit.declared)


class _Compiler:
    def __init__(self, library: Library | None) -> None:
        self._library = library
        self._calling: list[str] = []
        self.found: list[Diagnostic] = []
        self.agents: dict[AgentSpec, int] = {}
        self.subflows: dict[str, Unit] = {}

    def unit(self, source: FlowText, values: Mapping[str, str] | None, depth: int) -> Unit:
        report = Reporter(source.file, normalise(source.text), self.found)
        check_text(report)
        form = find_form(report)
        declared = declared_parameters(report, form)
        tree = parse(report, form, depth)
        loops = find_loops(tree.body, report)
        bindings = Bindings(tree.body, loops, report)
        templates = Templates(report, form.indent, declared, values or (), bindings.places)
        templates.define_constants(tree.constants)
        agents = Agents(tree, report, templates, self._library, values)
        for agent in agents.define_all():
            self._number(agent)
        self._calling.append(source.file)
        lowering = Lowering(
            Context(
                report,
                templates,
                bindings,
                Needs(bindings, report),
                loops,
                agents,
                self._number,
                lambda path, below: self._subflow(path, below, report),
                checks_names=self._library is not None,
                depth=depth,
            )
        )
        body = lowering.body(tree.body)
        self._calling.pop()
        if not (body.items or report.errors or (tree.definitions and self._library is None)):
            report.error(form.start, "the flow has no steps", 'A step looks like agent:"prompt".')
        schedules = [when for text in tree.schedules if (when := _schedule(text, report))]
        return Unit(
            source.file,
            body,
            templates.parameters,
            list(declared),
            schedules,
            lowering.steps,
            lowering.deepest - depth,
        )

    def _number(self, agent: AgentSpec) -> int:
        return self.agents.setdefault(agent, len(self.agents))

    def _subflow(self, path: Text, depth: int, report: Reporter) -> Unit | None:
        if self._library is None:
            return None
        if depth > NESTING_LEVELS:
            raise too_deep(report, path.at)
        try:
            source = self._library.read_flow(unescape(path.raw), report.file)
        except InvalidInput as error:
            report.error(path.at, error.message, error.hint, len(path.raw))
            return None
        if source.file in self._calling:
            circle = " -> ".join([*self._calling[self._calling.index(source.file) :], source.file])
            hint = "Repeat steps with a @label and a jump instead."
            report.error(path.at, f"a flow cannot call itself: {circle}", hint, len(path.raw))
            return None
        if source.file not in self.subflows:
            self.subflows[source.file] = self.unit(source, None, depth)
        return self.subflows[source.file]


def _schedule(text: Text, report: Reporter) -> str | None:
    try:
        return read_schedule(text.raw)
    except ValueError as error:
        hint = 'Write a cron line such as "0 9 * * *", or "every 6h".'
        report.error(text.at, f"this schedule cannot be used: {error}", hint, len(text.raw))
        return None
