"""The doctor's findings: their codes and order, and the files that they point into."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import get_args

from msgspec.structs import asdict

from agentctl.catalog.agent_file import read_agent_text
from agentctl.catalog.catalog import Catalog, CatalogFile
from agentctl.catalog.frontmatter.document import split_document
from agentctl.catalog.frontmatter.lenient import key_on_line
from agentctl.flow.diagnostics import Severity

# Each code with its heading, most urgent first. Codes never change.
TITLES = {
    "broken-registry": "The registry cannot be read",
    "unreadable-file": "Files that cannot be loaded as agents",
    "unreadable-skill": "Skills that cannot be loaded",
    "hidden-text": "Text that a model reads and a reviewer cannot see",
    "claude-skips": "Files that Claude Code skips silently",
    "duplicate-name": "One name in several files",
    "missing-agent": "Flows that name a missing agent",
    "broken-flow": "Flows that do not pass `check`",
    "missing-skill": "Agents that preload a missing skill",
    "misspelt-denial": "Denials that deny nothing",
    "misspelt-key": "Misspelt keys",
    "misspelt-tool": "Misspelt tools",
    "misspelt-model": "Misspelt models",
    "no-usable-tool": "Tool lists in which nothing resolves",
    "unknown-model": "Models that agentctl cannot run",
    "claude-misreads": "Frontmatter that Claude Code reads differently",
    "loose-yaml": "Frontmatter that Claude Code loads, but stricter tools refuse",
    "builtin-name": "Agents with a built-in's name",
    "shadowed-name": "Agents hidden by another of the same name",
    "shadowed-skill": "Skills hidden by another of the same name",
    "ignored-skill-key": "Keys of skills that have no effect here",
    "broken-plugin": "Plugins that cannot be read",
    "broken-registration": "Remote agents whose registration cannot be read",
    "registry-conflict": "A git conflict in the registry's counts",
    "orphan-entry": "Registry entries with no file",
    "stale-entry": "Registry entries that differ from their file",
    "missing-entry": "Agents with no registry entry",
    "near-duplicate": "Agents that do nearly the same",
    "vague-name": "Names that do not say what the agent does",
    "thin-prompt": "Prompts that say too little",
    "skill-name": "Skills whose name is not their folder's",
    "skill-text": "Skills whose description or instructions need work",
    "leftover-temp": "Temp agents left behind",
    "ignored-setting": "Settings that have no effect here",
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
    """The frontmatter keys that `--fix` sets. Empty if rewriting as strict YAML is enough."""

    @property
    def sort_key(self) -> tuple[int, int, str, int]:
        severity = get_args(Severity).index(self.severity)
        return severity, _RANKS[self.code], str(self.path), self.line


class CheckedFile(CatalogFile, frozen=True, kw_only=True, dict=True):
    """A catalog file that can locate findings in its text."""

    @cached_property
    def text(self) -> str:
        return read_agent_text(self.path)

    @property
    def prompt_offset(self) -> int:
        return max(len(self.text) - len(split_document(self.text).body.lstrip()), 0)

    def finding(
        self,
        code: str,
        message: str,
        hint: str,
        *,
        key: str | None = None,
        word: str = "",
        at: int = 0,
        error: bool = False,
        new_fields: Mapping[str, object] | None = None,
    ) -> Finding:
        """A finding located at `word` in the value of `key`, or else at the offset `at`."""
        offset = self._offset(key, word) if key else at
        position = line_and_column(self.text, offset) if offset else (1, 1)
        if self.kind == "plugin":
            hint = "Tell the plugin's author; an update would undo an edit here."
            return Finding(code, "warning", self.path, message, hint, *position)
        severity: Severity = "error" if error else "warning"
        fixable = new_fields is not None
        return Finding(code, severity, self.path, message, hint, *position, fixable, new_fields)

    def _offset(self, key: str, word: str) -> int:
        header = self.text[: self.prompt_offset]
        lines = (line for line in re.finditer(r".*\n", header) if key_on_line(line[0]) == key)
        start = next((line.start() for line in lines), 0)
        match = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)").search(header, start)
        return match.start() if word and match else start


def load_checked_files(catalog: Catalog, *, project_only: bool) -> list[CheckedFile]:
    """The files to check. Exports are left out, because their originals are checked."""
    files = (CheckedFile(**asdict(file)) for file in catalog.files() if not file.hidden)
    return [file for file in files if not project_only or file.source in ("workspace", "project")]


def line_and_column(text: str, offset: int) -> tuple[int, int]:
    """The 1-based line and column of an offset."""
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
