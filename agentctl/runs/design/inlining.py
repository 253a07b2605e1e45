"""Writes agents into a flow as definitions, so that it still runs after a cleanup."""

import re
from collections.abc import Sequence

from agentctl.core.agent import AgentSpec
from agentctl.core.tool_names import TOOL_NAMES
from agentctl.flow.diagnostics import GiveUp, Reporter
from agentctl.flow.forms import find_form
from agentctl.tools.grants import grant_for


def with_definitions(flow: str, agents: Sequence[AgentSpec]) -> str:
    """Leaves out an agent that the flow does not name, or defines itself."""
    lacking = {agent.name: agent for agent in agents if _is_lacking(agent.name, flow)}
    try:
        form = find_form(Reporter("", flow, []))
    except GiveUp:  # The check that follows says why.
        return flow
    lines = "".join(f"{form.indent}{_definition(agent)}\n\n" for agent in lacking.values())
    return flow[: form.start] + lines + flow[form.start :]


def quoted(text: str) -> str:
    for mark, escape in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("{{", "\\{\\{")):
        text = text.replace(mark, escape)
    return f'"{text}"'


def _is_lacking(name: str, flow: str) -> bool:
    whole = rf"(?<![\w.-]){re.escape(name)}(?![\w.]|-\w)"
    return bool(re.search(whole, flow)) and not re.search(rf"{whole}\s*:=?\s*\{{", flow)


def _definition(agent: AgentSpec) -> str:
    texts = {"description": agent.description, "model": agent.model, "prompt": agent.prompt}
    fields = [f"{key}: {quoted(text.strip())}" for key, text in texts.items() if text]
    tools = agent.tools
    if agent.disallowed_tools:
        # A definition cannot deny, so a tool that is denied even in part is left out.
        grants = ((tool, grant_for(agent, tool)) for tool in TOOL_NAMES)
        tools = tuple(tool for tool, grant in grants if grant and not (grant.only or grant.never))
    if tools is not None:
        fields.insert(-1, f"tools: [{', '.join(map(quoted, tools))}]")
    return f"${agent.name} := {{{', '.join(fields)}}}"
