"""Collects the values of a flow's parameters, and compiles the flow with them."""

from collections.abc import Callable, Collection, Mapping, Sequence

import msgspec

from agentctl.core.errors import InvalidInput
from agentctl.core.typos import did_you_mean
from agentctl.flow.diagnostics import MAX_DIAGNOSTICS, Diagnostic, InvalidFlow, Reporter
from agentctl.flow.plan import RUN_DIR, Plan
from agentctl.flow.source import FlowSource, normalise
from agentctl.flow.templates import FlowParameter
from agentctl.project.flows import compile_in_project
from agentctl.project.project import Project

AskParameter = Callable[[FlowParameter], str]


class PreparedFlow(msgspec.Struct, frozen=True):
    plan: Plan
    secrets: dict[str, str]
    warnings: list[Diagnostic]
    missing: list[str]
    given: dict[str, str] = {}
    """Includes the values that the user was prompted for."""
    unknown_agents: list[str] = []
    """Agents that do not exist yet. The Plan has placeholders for them and must not run."""


def parse_assignments(assignments: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    """Parses `-p NAME=VALUE`, and `-p NAME`, which takes the value from the environment."""
    values = {}
    for assignment in assignments:
        name, has_value, value = assignment.partition("=")
        if not has_value and name not in env:
            raise InvalidInput(
                f"-p {name} takes its value from the environment, where it is not set.",
                f"Set it, or write -p {name}=VALUE.",
            )
        values[name] = value if has_value else env[name]
        try:
            values[name].encode()
        except UnicodeEncodeError:
            raise InvalidInput(f"The value of {name} is not UTF-8.", "Convert it first.") from None
    return values


def prepare_flow(
    project: Project,
    source: FlowSource,
    given: Mapping[str, str],
    ask: AskParameter | None = None,
    *,
    needs_values: bool = True,
    allows_unknown: bool = False,
    needs_secrets: bool = True,
) -> PreparedFlow:
    """Compiles a flow with the given values, using `ask` to prompt for missing ones."""
    unknown: list[str] = []
    collector = unknown if allows_unknown else None
    compiled = compile_in_project(project, source, given, unknown=collector)
    if compiled.plan is None:
        raise InvalidFlow(compiled.diagnostics)
    check_parameter_names(given, {*compiled.parameters, *compiled.declared})
    missing = [p for p in compiled.parameters.values() if p.name not in given and p.default is None]
    missing = [p for p in missing if needs_secrets or not p.secret]
    if missing and needs_values:
        if ask is None:
            raise InvalidFlow(_report_missing(source, missing))
        # Values are substituted into agent definitions, so the flow must be compiled again.
        given = {**given, **{p.name: ask(p) for p in missing}}
        return prepare_flow(
            project, source, given, allows_unknown=allows_unknown, needs_secrets=needs_secrets
        )
    secrets = {
        name: given.get(name, compiled.parameters[name].default or "")
        for name in compiled.plan.secrets
    }
    names = [p.name for p in missing]
    return PreparedFlow(compiled.plan, secrets, compiled.diagnostics, names, dict(given), unknown)


def check_parameter_names(given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name == RUN_DIR:
            raise InvalidInput(f"{RUN_DIR} is the run's own scratch folder and cannot be set.")
        if name not in known:
            hint = f"It has: {', '.join(sorted(known))}." if known else "It has no parameters."
            message = f"The flow has no parameter {name!r}."
            raise InvalidInput(message, did_you_mean(name, known) or hint)


def secrets_for_resume(
    plan: Plan, given: Mapping[str, str], env: Mapping[str, str], ask: AskParameter | None
) -> dict[str, str]:
    """Collects a resumed run's secrets again, since they are never stored."""
    check_parameter_names(given, {*plan.values, *plan.secrets})
    for name in given.keys() & plan.values.keys():
        if given[name] != plan.values[name]:
            raise InvalidInput(
                f"{name} was {plan.values[name]!r} when the run began, and cannot change now.",
                "Start a new run; --reuse keeps the results that the change does not touch.",
            )
    values = {name: given.get(name, env.get(name)) for name in plan.secrets}
    missing = [name for name, value in values.items() if value is None]
    if missing and ask is None:
        raise InvalidInput(
            f"Secrets are never stored, so the run needs these again: {', '.join(missing)}.",
            f"Set them in the environment, or add -p {missing[0]}=VALUE for each.",
        )
    if ask:
        values |= {name: ask(FlowParameter(name, 0, None, None, secret=True)) for name in missing}
    return {name: value or "" for name, value in values.items()}


def _report_missing(source: FlowSource, missing: list[FlowParameter]) -> list[Diagnostic]:
    reporter = Reporter(source.file, normalise(source.text), [])
    for parameter in missing[: MAX_DIAGNOSTICS - 1]:
        name = parameter.name
        detail = f" ({parameter.description})" if parameter.description else ""
        hint = f"Add -p {name}=VALUE, or -p {name} to take it from the environment."
        message = f"the parameter {name}{detail} has no value"
        reporter.error(parameter.at, message, hint, len(name) + 4)
    return reporter.diagnostics
