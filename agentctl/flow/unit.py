"""The state that the compiler's passes over one file share, and their result."""

from collections.abc import Callable
from functools import cached_property

import msgspec

from agentctl.core.agent import AgentSpec
from agentctl.flow import plan
from agentctl.flow.agent_definitions import FlowAgents
from agentctl.flow.bindings import Bindings
from agentctl.flow.diagnostics import Reporter
from agentctl.flow.loops import Loops
from agentctl.flow.requirements import Requirements
from agentctl.flow.syntax import Text
from agentctl.flow.templates import FlowParameter, TemplateParser


class CompiledUnit(msgspec.Struct, dict=True):
    """A compiled file."""

    file: str
    body: plan.Sequence
    parameters: dict[str, FlowParameter]
    declared: list[str]
    schedules: list[str]
    steps: int
    """The number of steps, sub-flows included."""
    depth: int

    @cached_property
    def accepted(self) -> set[str]:
        return {*self.parameters, *self.declared}

    @cached_property
    def required(self) -> list[str]:
        return [name for name, parameter in self.parameters.items() if parameter.default is None]

    @property
    def defaults(self) -> dict[str, str]:
        return {name: p.default for name, p in self.parameters.items() if p.default is not None}


class CompileContext(msgspec.Struct):
    report: Reporter
    templates: TemplateParser
    bindings: Bindings
    requirements: Requirements
    loops: Loops
    agents: FlowAgents
    agent_index: Callable[[AgentSpec], int]
    load_subflow: Callable[[Text, int], CompiledUnit | None]
    checks_names: bool
    depth: int
    """The nesting depth of the step that calls this flow."""

    def record_read(
        self, variable: plan.Variable, at: int, reader: plan.Node, *, quiet: bool = False
    ) -> None:
        if self.checks_names:
            self.bindings.check_read(variable, at, reader, quiet=quiet)
        self.requirements.require_value(variable, at)

    def compile_template(self, text: Text, reader: plan.Node) -> plan.Template:
        parsed = self.templates.parse(text, shell=isinstance(reader, plan.RunCommand))
        for variable, at in parsed.reads:
            self.record_read(variable, at, reader)
        return parsed.template
