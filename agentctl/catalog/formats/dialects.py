"""The table of formats: where each tool keeps its agents, and what reads and writes them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from agentctl.catalog.agent_file import AgentFile
from agentctl.catalog.formats import claude, codex, copilot, gemini, opencode
from agentctl.catalog.formats.format import Format, Rendering, Translation


@dataclass(frozen=True)
class Dialect:
    folder: str
    """In a project."""
    suffix: str
    translate: Callable[[Mapping[str, object]], Translation]
    render: Callable[[AgentFile, str], Rendering]
    """From an agent and the text of its file."""


DIALECTS = {
    Format.CLAUDE: Dialect(".claude/agents", ".md", claude.translate, claude.render),
    Format.OPENCODE: Dialect(".opencode/agents", ".md", opencode.translate, opencode.render),
    Format.COPILOT: Dialect(".github/agents", ".agent.md", copilot.translate, copilot.render),
    Format.GEMINI: Dialect(".gemini/agents", ".md", gemini.translate, gemini.render),
    Format.CODEX: Dialect(".codex/agents", ".toml", codex.translate, codex.render),
}
