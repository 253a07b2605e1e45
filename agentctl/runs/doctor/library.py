"""The agent files under examination, and places in them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from agentctl.catalog.agent_file import read_agent_text
from agentctl.catalog.catalog import Catalog, CatalogFile
from agentctl.catalog.document import split_document
from agentctl.catalog.lenient import key_on
from agentctl.flow.diagnostics import Severity
from agentctl.runs.doctor.findings import Finding, place_of


@dataclass(frozen=True, kw_only=True)
class Patient(CatalogFile):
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
        """At `word` in the value of `key`, or else at the offset `at`."""
        place = place_of(self.text, self._offset(key, word) if key else at) if key or at else (1, 1)
        if self.kind == "plugin":
            hint = "Tell the plugin's author; an update would undo an edit here."
            return Finding(code, "warning", self.path, message, hint, *place)
        severity: Severity = "error" if error else "warning"
        fixable = new_fields is not None
        return Finding(code, severity, self.path, message, hint, *place, fixable, new_fields)

    def _offset(self, key: str, word: str) -> int:
        header = self.text[: self.prompt_offset]
        lines = (line for line in re.finditer(r".*\n", header) if key_on(line[0]) == key)
        start = next((line.start() for line in lines), 0)
        found = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)").search(header, start)
        return found.start() if word and found else start


def read_library(catalog: Catalog, *, project_only: bool) -> list[Patient]:
    """Exports are left out: what is wrong with one is found in its original."""
    return [
        Patient(**vars(file))
        for file in catalog.files()
        if not file.hidden and (not project_only or file.source in ("workspace", "project"))
    ]
