"""Frontmatter that Claude Code would skip or misread."""

from collections.abc import Iterator

from agentctl.catalog.agent_file import AgentFile, powers, with_fields
from agentctl.catalog.claude_reading import keys_for_claude
from agentctl.catalog.document import split_document
from agentctl.catalog.entries import Entry
from agentctl.catalog.header import read_header
from agentctl.catalog.keys import DENIED, KNOWN_KEYS, TOOLS
from agentctl.catalog.yaml_text import load_pairs
from agentctl.runs.doctor.findings import Finding
from agentctl.runs.doctor.library import Patient
from agentctl.runs.doctor.spelling import slip_for

_LONGEST_NAME = 256
_REQUIRED = {"name", "description"}
_KEYS_THAT_MATTER = ("name", "model", TOOLS, DENIED, "permissionMode", "maxTurns")
_REAL_KEYS = KNOWN_KEYS | {"models", "modes", "names", "tokens"}


def check_frontmatter(file: Patient, agent: AgentFile) -> Iterator[Finding]:
    # Only in Claude Code's own folders is the agent lost; agentctl reads all of these.
    lost = file.kind == "claude"
    yield from _check_syntax(file, agent, lost=lost)
    if file.kind in ("claude", "permanent") and (fault := _fault_in_name(agent)):
        hint = "Give it a `name` with no colon and no leading dash."
        fields = {"name": agent.name}
        yield file.finding("claude-skips", fault, hint, key="name", error=lost, new_fields=fields)
    yield from _misspelt_keys(file, agent)


def _check_syntax(file: Patient, agent: AgentFile, *, lost: bool) -> Iterator[Finding]:
    document = split_document(file.text)
    flawed = [entry for entry in read_header(document.header).entries if entry.flaw]
    keys = keys_for_claude(file.text) or set()
    if keys >= _REQUIRED & agent.fields.keys():
        code, lost = "loose-yaml", False
    else:
        # A plugin's file still loads, under its file name and without its keys.
        code = "claude-misreads" if file.kind == "plugin" else "claude-skips"
    if not document.regular:
        message = "The frontmatter is not between plain `---` lines that start on line 1."
        hint = "Make `---` the first line, and close the frontmatter with the same."
        yield file.finding(code, message, hint, error=lost, new_fields={})
    if "---" in document.header:
        limit = next((key for key in (TOOLS, DENIED) if key in agent.fields.keys() - keys), None)
        is_wider = code == "loose-yaml" and limit is not None
        effect = f", so `{limit}` does not limit the agent there" if is_wider else ""
        in_values = "---" not in split_document(with_fields(file.text, {})).header
        yield file.finding(
            "claude-misreads" if code == "loose-yaml" else code,
            f"Claude Code ends the frontmatter at this `---`{effect}.",
            "Write fewer dashes, or `\\x2d--` in double quotes.",
            at=file.text.find("---", file.text.find("\n", file.text.find("---"))),
            error=lost or (is_wider and file.kind == "claude"),
            new_fields={} if in_values else None,
        )
    elif load_pairs(document.header) is None:
        key = flawed[0].key if flawed else None
        message = f"The YAML does not parse{_cause(flawed[0]) if flawed else ''}."
        hint = "Quote the value, or write it as an indented block under `key: |`."
        yield file.finding(code, message, hint, key=key, error=lost, new_fields={})
    else:
        for entry in flawed:
            message = f"For agentctl, {entry.flaw}. Claude Code may take it otherwise."
            hint = "Write each key once, spelt as Claude Code does, with its text in quotes."
            yield file.finding("claude-misreads", message, hint, key=entry.key, new_fields={})


def obstacle_to_rewriting(file: Patient, agent: AgentFile) -> str | None:
    """Why writing the frontmatter as agentctl reads it would be a guess, or give power."""
    document = split_document(file.text)
    entries = read_header(document.header).entries
    if any(entry.flaw and "belong to no key" in entry.flaw for entry in entries):
        return "some of its lines belong to no key"
    if any(_misspelt_keys(file, agent)):
        return "one of its keys is misspelt"
    keys = keys_for_claude(file.text) or set()
    in_effect = keys if keys >= _REQUIRED and not _fault_in_name(agent) else set()
    if file.kind == "claude" and (gained := [k for k in powers(agent) if k not in in_effect]):
        return f"mending it would switch on its `{gained[0]}`"
    return None


def _cause(entry: Entry) -> str:
    value = entry.source.partition(":")[2].strip()
    if ": " in value and value[0] not in "\"'[{|>":
        return f": `{entry.key}` holds ': ' and is not in quotes"
    return f" at `{entry.key}`"


def _fault_in_name(agent: AgentFile) -> str | None:
    name = agent.fields.get("name")
    if not isinstance(name, str) or not name.strip():
        return "It has no `name`, which Claude Code requires."
    if ":" in name or name.startswith("-") or len(name) > _LONGEST_NAME:
        return f"Claude Code does not take the name {name[:60]!r}."
    return None


def _misspelt_keys(file: Patient, agent: AgentFile) -> Iterator[Finding]:
    for key in agent.fields.keys() - _REAL_KEYS:
        meant = slip_for(key, _KEYS_THAT_MATTER)
        if meant and meant not in agent.fields:
            limits = meant in (TOOLS, DENIED)
            effect = ", so it does not limit the agent" if limits else ""
            message = f"`{key}` is ignored{effect}. Did you mean `{meant}`?"
            yield file.finding("misspelt-key", message, "Correct the key.", key=key, error=limits)
