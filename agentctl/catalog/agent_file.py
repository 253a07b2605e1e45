"""Parses agent files (markdown with YAML frontmatter) leniently, and writes them strictly."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from agentctl.catalog.agent_options import parse_options, timeout_seconds
from agentctl.catalog.files import read_text
from agentctl.catalog.frontmatter.document import Document, split_document, with_unix_newlines
from agentctl.catalog.frontmatter.keys import DENIED, PRIVILEGED_KEYS, TOOLS, canonical_key
from agentctl.catalog.names import to_valid_name
from agentctl.catalog.tool_lists import effective_tools
from agentctl.core.agent import NAMESPACE, AgentKind, AgentSpec
from agentctl.core.errors import InvalidInput
from agentctl.core.limits import AGENT_FILE_BYTES
from agentctl.core.settings import Limits
from agentctl.core.typos import similar_names
from agentctl.permissions.grants import EVERY_TOOL

if TYPE_CHECKING:
    from agentctl.catalog.frontmatter.parser import Frontmatter

_LIMIT_KEYS = Limits.__struct_fields__
_RESTRICTION = re.compile(r"^(tools|disallowedTools):", re.MULTILINE)
_CODE_OR_HEADING = re.compile(r"^(?:```|~~~|#+ )", re.MULTILINE)
_DASHES = re.compile(r"^-{3,}[ \t]*$", re.MULTILINE)
_NO_RESTRICTION: Mapping[str, object] = {TOOLS: EVERY_TOOL, DENIED: []}


class AgentFile(msgspec.Struct, frozen=True, kw_only=True):
    """A parsed agent file."""

    name: str
    """Valid in a flow and as a file name. The name as written is in `fields`."""
    description: str
    prompt: str
    tools: tuple[str, ...] | None
    """The granted tools minus the denied ones. None means every tool."""
    disallowed_tools: tuple[str, ...]
    model: str | None
    limits: Limits
    fields: Mapping[str, object]
    warnings: tuple[str, ...]
    """Why a strict parser, such as Claude Code's, would skip or misread the file."""

    def to_spec(
        self,
        kind: AgentKind,
        id: str | None = None,  # noqa: A002
        path: Path | str | None = None,
    ) -> AgentSpec:
        return AgentSpec(
            id=id or NAMESPACE + self.name,
            name=self.name,
            kind=kind,
            description=self.description,
            prompt=self.prompt,
            tools=self.tools,
            disallowed_tools=self.disallowed_tools,
            model=self.model,
            limits=self.limits,
            path=None if path is None else str(path),
            options=parse_options(self.fields),
        )


def read_agent_text(path: Path) -> str:
    return read_text(path, limit=AGENT_FILE_BYTES)


def parse_agent(text: str, *, default_name: str) -> AgentFile:
    """Parses an agent file's text, or raises `InvalidInput`. The caller adds the file's name."""
    document, header = _parse_document(text)
    fields = header.fields
    description = _stripped_text(fields.get("description"))
    if not description:
        hint = "Add `description: ...` to the frontmatter."
        raise InvalidInput("The agent has no description.", hint)
    prompt = with_unix_newlines(document.body).strip()
    if not prompt:
        raise InvalidInput("The agent has no prompt.", "Write it below the closing `---` line.")
    label = _stripped_text(fields.get("name"))
    name = to_valid_name(label) or to_valid_name(default_name)
    if not name:
        raise InvalidInput("The agent has no usable name.", "Add `name: ...` to the frontmatter.")
    warnings = [entry.warning for entry in header.entries if entry.warning]
    if not document.has_standard_fences:
        warnings.append("the frontmatter is not between plain `---` lines that start on line 1")
    if label and label != name:
        warnings.append(f"a flow cannot write the name {label!r}, so the agent is called {name!r}")
    tools, disallowed_tools = effective_tools(fields)
    return AgentFile(
        name=name,
        description=description,
        prompt=prompt,
        tools=tools,
        disallowed_tools=disallowed_tools,
        model=_preferred_model(fields.get("model")),
        limits=_parse_limits(fields),
        fields=fields,
        warnings=tuple(warnings),
    )


def render_agent(fields: Mapping[str, object], prompt: str) -> str:
    """Renders a new file in strict YAML. Keys keep their order; None values are left out."""
    import frontmatter

    from agentctl.catalog.frontmatter.parser import to_yaml_value
    from agentctl.catalog.frontmatter.strict_yaml import DUMP_OPTIONS

    post = frontmatter.Post(prompt.strip())
    post.metadata = {
        key: to_yaml_value(key, value) for key, value in fields.items() if value is not None
    }
    # A prompt that opens with `tools:` is rejected on reading unless the key is really set.
    for key in _restrictions_in_body(post.content):
        post.metadata.setdefault(key, _NO_RESTRICTION[key])
    return f"{frontmatter.dumps(post, **DUMP_OPTIONS)}\n"


def with_fields(text: str, changes: Mapping[str, object]) -> str:
    """Returns the file with keys set or (for None) removed, and its frontmatter made strict.

    Only the entries that change, or that a strict parser would misread, are rewritten.
    """
    document, header = _parse_document(text)
    edited = header.render({canonical_key(key): changes[key] for key in changes}, document.newline)
    return document.opening + edited + document.closing + document.body


def privileged_fields(agent_file: AgentFile) -> dict[str, object]:
    """The keys that Claude Code acts on once the file is in a project's or user's folder."""
    return {key: agent_file.fields[key] for key in PRIVILEGED_KEYS if key in agent_file.fields}


def _parse_document(text: str) -> "tuple[Document, Frontmatter]":
    # Only now, since most commands find their agents in the cache, and YAML is slow to load.
    from agentctl.catalog.frontmatter.parser import parse_frontmatter

    document = split_document(text)
    header = parse_frontmatter(document.header)
    for key in _restrictions_in_body(document.body):
        if key not in header.fields:
            raise InvalidInput(
                f"`{key}:` is below the `---` line that closes the frontmatter, "
                "where it would not limit the agent.",
                "Move it above that line or, if it is part of the prompt, into a code block.",
            )
    return document, header


def _restrictions_in_body(body: str) -> list[str]:
    """Tool restrictions that open the body, or that a stray `---` cut off the frontmatter."""
    if "ools:" not in body:
        return []
    lead = _CODE_OR_HEADING.split(with_unix_newlines(body).strip(), maxsplit=1)[0]
    *fenced, _ = _DASHES.split(lead)
    return _RESTRICTION.findall("\n".join(fenced) if fenced else lead.partition("\n\n")[0])


def _parse_limits(fields: Mapping[str, object]) -> Limits:
    """Reads `limits`, and the turn limit as Claude Code and Gemini CLI spell it."""
    values = {"max_turns": fields.get("maxTurns") or fields.get("max_turns") or None}
    values["timeout"] = timeout_seconds(fields)
    written = fields.get("limits")
    for key, value in written.items() if isinstance(written, dict) else ():
        # Other keys may be another tool's, but a typo must not leave a budget unset.
        if key in _LIMIT_KEYS or similar_names(str(key), _LIMIT_KEYS, 1, 80):
            values[key] = value
    try:
        return msgspec.convert(values, Limits, strict=False)
    except msgspec.ValidationError as error:
        hint = "Write them like this: limits: {max_turns: 20, timeout: 5m, budget: 0.50}"
        raise InvalidInput(f"The agent's limits are not valid: {error}.", hint) from None


def _stripped_text(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def _preferred_model(value: object) -> str | None:
    # Copilot takes a list, in order of preference.
    return _stripped_text(value[0] if isinstance(value, list) and value else value) or None
