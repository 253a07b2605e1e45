"""What the passes over one flow file share, and what they make of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from agentctl.core.agent import AgentSpec
from agentctl.flow import plan
from agentctl.flow.bindings import Bindings
from agentctl.flow.definitions import Agents
from agentctl.flow.diagnostics import Reporter
from agentctl.flow.loops import Loops
from agentctl.flow.needs import Needs
from agentctl.flow.syntax import Text
from agentctl.flow.templates import FlowParameter, Templates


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

    @cached_property
    def accepted(self) -> set[str]:
        return {*self.parameters, *self.declared}

    @cached_property
    def required(self) -> list[str]:
        return [name for name, parameter in self.parameters.items() if parameter.default is None]

    @property
    def defaults(self) -> dict[str, str]:
        return {name: p.default for name, p in self.parameters.items() if p.default is not None}


@dataclass
class Context:
    report: Reporter
    templates: Templates
    bindings: Bindings
    needs: Needs
    loops: Loops
    agents: Agents
    number_agent: Callable[[AgentSpec], int]
    load_subflow: Callable[[Text, int], Unit | None]
    checks_names: bool
    depth: int
    """Of the step that calls this flow."""

    def read(
        self, variable: plan.Variable, at: int, reader: plan.Node, *, quiet: bool = False
    ) -> None:
        if self.checks_names:
            self.bindings.read(variable, at, reader, quiet=quiet)
        self.needs.value(variable, at)

    def template(self, text: Text, reader: plan.Node) -> plan.Template:
        placed = self.templates.read(text, shell=isinstance(reader, plan.RunCommand))
        for variable, at in placed.reads:
            self.read(variable, at, reader)
        return placed.template
