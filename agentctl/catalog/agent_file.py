"""An agent file: markdown with YAML frontmatter, read leniently and written strictly."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from agentctl.catalog.agent_limits import read_limits
from agentctl.catalog.document import Document, split_document, with_unix_newlines
from agentctl.catalog.files import read_text
from agentctl.catalog.header import Header, for_writing, read_header
from agentctl.catalog.keys import DENIED, POWERS, TOOLS, canonical
from agentctl.catalog.names import usable_name
from agentctl.catalog.tool_lists import EVERY_TOOL, effective_tools
from agentctl.catalog.yaml_text import DUMP_OPTIONS
from agentctl.core.agent import NAMESPACE, AgentSpec, Kind
from agentctl.core.errors import InvalidInput
from agentctl.core.limits import AGENT_FILE_BYTES
from agentctl.core.settings import Limits

_RESTRICTION = re.compile(r"^(tools|disallowedTools):", re.MULTILINE)
_CODE_OR_HEADING = re.compile(r"^(?:```|~~~|#+ )", re.MULTILINE)
_DASHES = re.compile(r"^-{3,}[ \t]*$", re.MULTILINE)
_NO_RESTRICTION: Mapping[str, object] = {TOOLS: EVERY_TOOL, DENIED: []}


@dataclass(frozen=True, kw_only=True)
class AgentFile:
    name: str
    """Usable in a flow and as a file's name. A label, as written, is in `fields`."""
    description: str
    prompt: str
    tools: tuple[str, ...] | None
    """Less those denied. None stands for every tool."""
    disallowed_tools: tuple[str, ...]
    model: str | None
    limits: Limits
    fields: Mapping[str, object]
    warnings: tuple[str, ...]
    """Where a strict reader, such as Claude Code, would skip the file or read it otherwise."""

    def spec(
        self,
        kind: Kind,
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
        )


def read_agent_text(path: Path) -> str:
    return read_text(path, limit=AGENT_FILE_BYTES)


def parse_agent(text: str, *, default_name: str) -> AgentFile:
    """Raises `InvalidInput` if the text is no usable agent; the caller adds the file's name."""
    document, header = _read(text)
    fields = header.fields
    description = _text(fields.get("description"))
    if not description:
        raise InvalidInput(
            "The agent has no description.", "Add `description: ...` to the frontmatter."
        )
    prompt = with_unix_newlines(document.body).strip()
    if not prompt:
        raise InvalidInput("The agent has no prompt.", "Write it below the closing `---` line.")
    label = _text(fields.get("name"))
    name = usable_name(label) or usable_name(default_name)
    if not name:
        raise InvalidInput("The agent has no usable name.", "Add `name: ...` to the frontmatter.")
    warnings = [entry.flaw for entry in header.entries if entry.flaw]
    if not document.regular:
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
        model=_model(fields.get("model")),
        limits=read_limits(fields),
        fields=fields,
        warnings=tuple(warnings),
    )


def render_agent(fields: Mapping[str, object], prompt: str) -> str:
    """A new file in strict YAML, with the keys in the order given and without those set to None."""
    import frontmatter

    post = frontmatter.Post(prompt.strip())
    post.metadata = {
        key: for_writing(key, value) for key, value in fields.items() if value is not None
    }
    # Such a prompt would be refused as cut-off frontmatter unless the key is really set.
    for key in _restrictions_below_the_fence(post.content):
        post.metadata.setdefault(key, _NO_RESTRICTION[key])
    return f"{frontmatter.dumps(post, **DUMP_OPTIONS)}\n"


def with_fields(text: str, changes: Mapping[str, object]) -> str:
    """The file with keys set, added or (for None) removed, and its frontmatter made strict.

    Only the entries that change, or that a strict reader would get wrong, are written anew.
    """
    document, header = _read(text)
    edited = header.edited({canonical(key): changes[key] for key in changes}, document.newline)
    return document.opening + edited + document.closing + document.body


def powers(agent_file: AgentFile) -> dict[str, object]:
    """The keys that Claude Code acts on once the file is in a project's or user's folder."""
    return {key: agent_file.fields[key] for key in POWERS if key in agent_file.fields}


def _read(text: str) -> tuple[Document, Header]:
    document = split_document(text)
    header = read_header(document.header)
    for key in _restrictions_below_the_fence(document.body):
        if key not in header.fields:
            raise InvalidInput(
                f"`{key}:` stands below the `---` line that closes the frontmatter, "
                "where it would not limit the agent.",
                "Move it above that line or, if it is part of the prompt, into a code block.",
            )
    return document, header


def _restrictions_below_the_fence(body: str) -> list[str]:
    """Restrictions that open the body, or that a stray `---` cut off from the frontmatter."""
    if "ools:" not in body:
        return []
    lead = _CODE_OR_HEADING.split(with_unix_newlines(body).strip(), maxsplit=1)[0]
    *fenced, _ = _DASHES.split(lead)
    return _RESTRICTION.findall("\n".join(fenced) if fenced else lead.partition("\n\n")[0])


def _text(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def _model(value: object) -> str | None:
    # Copilot takes a list, in order of preference.
    return _text(value[0] if isinstance(value, list) and value else value) or None
