"""Compiles flow text to a Plan, or reports all of its errors.

Each file goes through `source` and `frontmatter` (find the flow and its parameters), `parser`
(build the syntax tree), `loops` (resolve jumps) and `lowering` (build and check Plan nodes).
"""

from collections.abc import Mapping

import msgspec

from agentctl.core.agent import AgentSpec
from agentctl.core.errors import InvalidInput
from agentctl.core.limits import NESTING_LEVELS
from agentctl.flow.agent_definitions import FlowAgents, FlowResolver
from agentctl.flow.bindings import Bindings
from agentctl.flow.diagnostics import CompileAborted, Diagnostic, Reporter
from agentctl.flow.frontmatter import read_parameters
from agentctl.flow.loops import find_loops
from agentctl.flow.lowering import Lowering
from agentctl.flow.notes import note_unbracketed_lanes
from agentctl.flow.parser import parse
from agentctl.flow.plan import Plan
from agentctl.flow.requirements import Requirements
from agentctl.flow.schedule import parse_schedule
from agentctl.flow.size_limits import check_text, too_deep
from agentctl.flow.source import FlowSource, locate_flow, normalise
from agentctl.flow.syntax import Text
from agentctl.flow.templates import FlowParameter, TemplateParser, unescape
from agentctl.flow.unit import CompileContext, CompiledUnit


class CompileResult(msgspec.Struct):
    plan: Plan | None
    """None when there are errors."""
    diagnostics: list[Diagnostic]
    parameters: dict[str, FlowParameter] = {}
    declared: list[str] = []
    """Parameters that the frontmatter names, used or not."""
    notes: list[Diagnostic] = []
    """Remarks for `check`, kept apart from `diagnostics` because they never fail a command."""


def compile_flow(
    source: FlowSource, resolver: FlowResolver | None, values: Mapping[str, str] | None = None
) -> CompileResult:
    """Compile a flow. Without a resolver, agent, variable and sub-flow names are not checked."""
    values = values or {}
    compiler = _Compiler(resolver)
    try:
        unit = compiler.compile_file(source, values, depth=0)
    except CompileAborted:
        unit = None
    found = compiler.diagnostics
    files = list(dict.fromkeys([source.file, *(d.file for d in found)]))
    found.sort(key=lambda d: (files.index(d.file), d.line, d.column))
    notes = [diagnostic for diagnostic in found if diagnostic.severity == "note"]
    diagnostics = [diagnostic for diagnostic in found if diagnostic.severity != "note"]
    if unit is None or any(diagnostic.severity == "error" for diagnostic in diagnostics):
        return CompileResult(None, diagnostics, notes=notes)
    parameters = unit.parameters.values()
    known = {p.name: values.get(p.name, p.default) for p in parameters if not p.secret}
    plan = Plan(
        file=source.file,
        body=unit.body,
        agents=list(compiler.agents),
        subflows={file: sub.body for file, sub in compiler.subflows.items()},
        subflow_defaults={file: sub.defaults for file, sub in compiler.subflows.items()},
        values={name: value for name, value in known.items() if value is not None},
        secrets=[p.name for p in parameters if p.secret],
        schedules=unit.schedules,
    )
    return CompileResult(plan, diagnostics, unit.parameters, unit.declared, notes)


class _Compiler:
    def __init__(self, resolver: FlowResolver | None) -> None:
        self._resolver = resolver
        self._call_stack: list[str] = []
        self.diagnostics: list[Diagnostic] = []
        self.agents: dict[AgentSpec, int] = {}
        self.subflows: dict[str, CompiledUnit] = {}

    def compile_file(
        self, source: FlowSource, values: Mapping[str, str] | None, depth: int
    ) -> CompiledUnit:
        report = Reporter(source.file, normalise(source.text), self.diagnostics)
        check_text(report)
        region = locate_flow(report)
        declared = read_parameters(report, region)
        tree = parse(report, region, depth)
        note_unbracketed_lanes(tree.body, report)
        loops = find_loops(tree.body, report)
        bindings = Bindings(tree.body, loops, report)
        templates = TemplateParser(report, region.indent, declared, values or (), bindings.offsets)
        templates.define_constants(tree.constants)
        agents = FlowAgents(tree, report, templates, self._resolver, values)
        for agent in agents.define_all():
            self._agent_index(agent)
        self._call_stack.append(source.file)
        context = CompileContext(
            report,
            templates,
            bindings,
            Requirements(bindings, report),
            loops,
            agents,
            self._agent_index,
            lambda path, below: self._load_subflow(path, below, report),
            checks_names=self._resolver is not None,
            depth=depth,
        )
        lowering = Lowering(context)
        body = lowering.lower(tree.body)
        self._call_stack.pop()
        if not (body.items or report.errors or (tree.definitions and self._resolver is None)):
            report.error(region.start, "the flow has no steps", 'A step looks like agent:"prompt".')
        schedules = [when for text in tree.schedules if (when := _check_schedule(text, report))]
        return CompiledUnit(
            source.file,
            body,
            templates.parameters,
            list(declared),
            schedules,
            lowering.steps,
            lowering.max_depth - depth,
        )

    def _agent_index(self, agent: AgentSpec) -> int:
        return self.agents.setdefault(agent, len(self.agents))

    def _load_subflow(self, path: Text, depth: int, report: Reporter) -> CompiledUnit | None:
        if self._resolver is None:
            return None
        if depth > NESTING_LEVELS:
            raise too_deep(report, path.at)
        try:
            source = self._resolver.read_flow(unescape(path.raw), report.file)
        except InvalidInput as error:
            report.error(path.at, error.message, error.hint, len(path.raw))
            return None
        if source.file in self._call_stack:
            start = self._call_stack.index(source.file)
            cycle = " -> ".join([*self._call_stack[start:], source.file])
            hint = "Repeat steps with a @label and a jump instead."
            report.error(path.at, f"a flow cannot call itself: {cycle}", hint, len(path.raw))
            return None
        if source.file not in self.subflows:
            self.subflows[source.file] = self.compile_file(source, None, depth)
        return self.subflows[source.file]


def _check_schedule(text: Text, report: Reporter) -> str | None:
    try:
        return parse_schedule(text.raw)
    except ValueError as error:
        hint = 'Write a cron line such as "0 9 * * *", or "every 6h".'
        report.error(text.at, f"this schedule cannot be used: {error}", hint, len(text.raw))
        return None
