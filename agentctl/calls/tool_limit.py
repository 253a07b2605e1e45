"""Keeps an agent's tools within the number that its provider takes in one request."""

from collections.abc import Callable

from agentctl.core.agent import AgentSpec
from agentctl.core.text import join_first
from agentctl.permissions import mcp_names
from agentctl.tools.toolbox import StepToolbox

_OPENAI_MAX_TOOLS = 128
# Any other provider is taken to speak OpenAI's API. None stands for no limit.
_MAX_TOOLS = {
    **dict.fromkeys(("anthropic", "bedrock", "ollama", "local")),
    **dict.fromkeys(("google", "vertex"), 512),
}
_NAMES_SHOWN = 10


def limit_tools(
    toolbox: StepToolbox, agent: AgentSpec, provider: str, warn: Callable[[str], None]
) -> None:
    """Withdraws the MCP tools that do not fit, starting with those that the agent does not name."""
    limit = _MAX_TOOLS.get(provider, _OPENAI_MAX_TOOLS)
    if limit is None or not toolbox.mcp_tools or (excess := len(toolbox.definitions) - limit) <= 0:
        return
    ranked = sorted(toolbox.mcp_tools.items(), key=lambda item: _rank(agent, item[1].id))
    left_out = [toolbox.mcp_tools.pop(name).id for name, _ in ranked[-excess:]]
    names = join_first(left_out, _NAMES_SHOWN)
    warn(
        f"{agent.name} is not offered {names}: {provider} takes at most {limit} tools. "
        "List those that it needs in its `tools`."
    )


def _rank(agent: AgentSpec, tool: str) -> int:
    """0 for a tool that is named in full, 1 by a pattern, 2 by its server, and 3 not at all."""
    patterns = [
        mcp_names.split(rule)[1] for rule in agent.tools or () if mcp_names.matches_tool(rule, tool)
    ]
    return min((2 if each == "*" else 1 if "*" in each else 0 for each in patterns), default=3)
