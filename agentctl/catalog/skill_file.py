"""Parses a `SKILL.md`, as leniently as an agent file. Every key is optional."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from agentctl.catalog.files import read_text
from agentctl.catalog.frontmatter.document import (
    MissingFrontmatter,
    split_document,
    with_unix_newlines,
)
from agentctl.catalog.frontmatter.keys import DENIED, TOOLS
from agentctl.core.limits import AGENT_FILE_BYTES
from agentctl.core.skills import AgentSkill
from agentctl.core.text import replace_surrogates

if TYPE_CHECKING:
    from agentctl.catalog.frontmatter.parser import Frontmatter

MAX_DESCRIPTION_CHARACTERS = 1536
HIDE_KEY = "disable-model-invocation"

# By the parser's spelling, the keys that change what a skill does in Claude Code.
_IGNORED_KEYS = {
    TOOLS: "allowed-tools",
    DENIED: "disallowed-tools",
    **{key: key for key in ("hooks", "context", "model", "effort", "paths")},
}
_FALSE = ("", "none", "false", "no", "off", "0")


class SkillFile(msgspec.Struct, frozen=True):
    header: "Frontmatter"
    body: str

    def text_of(self, key: str) -> str:
        """A key's value on one line; empty unless it is text."""
        value = self.header.fields.get(key)
        return replace_surrogates(" ".join(value.split())) if isinstance(value, str) else ""

    @property
    def description(self) -> str:
        """What the skill is for and when to use it; else the first line of its instructions."""
        first_line = self.body.partition("\n")[0].lstrip("# ")
        parts = (self.text_of("description") or first_line, self.text_of("when_to_use"))
        return " - ".join(filter(None, parts))

    def to_skill(self) -> AgentSkill:
        """The skill under its `name` key, which may be empty, and without its instructions."""
        fields = self.header.fields
        names = fields.get("arguments")
        words = map(str, names) if isinstance(names, list) else self.text_of("arguments").split()
        return AgentSkill(
            name=self.text_of("name"),
            description=self.description[:MAX_DESCRIPTION_CHARACTERS],
            # An unclear value hides it: such a skill often deploys or deletes something.
            hidden=str(fields.get(HIDE_KEY)).strip().casefold() not in _FALSE,
            argument_names=tuple(map(replace_surrogates, words)),
            ignored=tuple(
                shown
                for key, shown in _IGNORED_KEYS.items()
                if fields.get(key) and fields[key] != "inherit"
            ),
        )


def read_skill_file(path: Path) -> SkillFile:
    """Raises `InvalidInput`."""
    from agentctl.catalog.frontmatter.parser import parse_frontmatter

    header, body = _split(path)
    return SkillFile(parse_frontmatter(header), body)


def read_skill_text(path: Path) -> str:
    """The instructions alone, which needs no YAML parsing. Raises `InvalidInput`."""
    return _split(path)[1]


def _split(path: Path) -> tuple[str, str]:
    header, body = "", read_text(path, limit=AGENT_FILE_BYTES)
    with suppress(MissingFrontmatter):
        document = split_document(body, allow_title=False)
        header, body = document.header, document.body
    return header, with_unix_newlines(body).strip()
