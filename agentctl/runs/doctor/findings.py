"""What the doctor reports, and in which order."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from agentctl.flow.diagnostics import Severity

# Each code with the heading of its group, the most pressing first. Codes never change.
TITLES = {
    "broken-registry": "The registry cannot be read",
    "unreadable-file": "Files that give no agent",
    "claude-skips": "Files that Claude Code skips without a word",
    "duplicate-name": "One name in several files",
    "missing-agent": "Flows that name an agent they cannot get",
    "broken-flow": "Flows that do not pass `check`",
    "misspelt-denial": "Denials that deny nothing",
    "misspelt-key": "Misspelt keys",
    "misspelt-tool": "Misspelt tools",
    "misspelt-model": "Misspelt models",
    "no-usable-tool": "Tool lists in which nothing resolves",
    "unknown-model": "Models that agentctl cannot run",
    "claude-misreads": "Frontmatter that Claude Code reads otherwise",
    "loose-yaml": "Frontmatter that Claude Code loads, but stricter tools refuse",
    "builtin-name": "Agents with a built-in's name",
    "shadowed-name": "Agents hidden by another of the same name",
    "broken-plugin": "Plugins that cannot be read",
    "broken-registration": "Remote agents whose registration cannot be read",
    "orphan-entry": "Registry entries with no file",
    "stale-entry": "Registry entries that differ from their file",
    "missing-entry": "Agents with no registry entry",
    "near-duplicate": "Agents that do nearly the same",
    "vague-name": "Names that do not say what the agent does",
    "thin-prompt": "Thin prompts",
    "leftover-temp": "Temp agents left behind",
}
_RANKS = {code: rank for rank, code in enumerate(TITLES)}


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    path: Path
    message: str
    hint: str
    line: int = 1
    column: int = 1
    fixable: bool = False
    new_fields: Mapping[str, object] | None = None
    """The keys to set in an agent's file to mend it. Empty when strict YAML is all it lacks."""

    @property
    def order(self) -> tuple[bool, int, str, int]:
        return self.severity != "error", _RANKS[self.code], str(self.path), self.line


def place_of(text: str, offset: int) -> tuple[int, int]:
    """Line and column, from 1."""
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
