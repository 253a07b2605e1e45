"""Puts an earlier version of an agent back in its file."""

import shlex
from dataclasses import dataclass

from agentctl.catalog.agent_file import render_agent, with_fields
from agentctl.catalog.document import split_document
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import AgentNotFound, InvalidInput
from agentctl.runs import upkeep
from agentctl.runs.agent_files import OwnKind, Stored
from agentctl.runs.evidence.versions import Record, Version
from agentctl.runs.project import Project


@dataclass(frozen=True)
class Rollback:
    version: Version
    before: Stored
    after: Stored
    kind: OwnKind
    changes_anything: bool


def text_of(record: Record, version: Version) -> str:
    """As it stands: the file itself for the version that is in it."""
    file = _file_of(record)
    return file.text if file and version is record.present else kept_text(record, version)


def kept_text(record: Record, version: Version) -> str:
    """As its file read, or would read today: a rename or a promotion is no edit."""
    current, spec, now = record.current, version.spec, _file_of(record)
    if now and version is record.present and not is_reworded(record):
        return now.text
    file = _kept_file(record, version)
    if current and (current.name, current.kind) != (spec.name, spec.kind):
        file = _as_now(file, current)
    return file.text


def is_reworded(record: Record) -> bool:
    """Whether the file was edited in a way that makes no new version, as in its description."""
    current, present, now = record.current, record.present, _file_of(record)
    if not (current and present and now):
        return False
    kept = _kept_file(record, present)
    return _as_now(kept, current).text.splitlines() != _as_now(now, current).text.splitlines()


def earlier(record: Record, than: Version | None) -> Version | None:
    """The last that ran and differs. That may be the file's own, in its earlier words."""
    if than and than is record.present and is_reworded(record):
        return record.last_other_than(None) or than
    return record.last_other_than(than)


def _file_of(record: Record) -> Stored | None:
    current = record.current
    return Stored.read(current) if current and current.path and not current.remote else None


def _as_now(file: Stored, current: AgentSpec) -> Stored:
    return file.called(current.name, "permanent" if current.kind == "permanent" else "temp")


def _kept_file(record: Record, version: Version) -> Stored:
    spec, now = version.spec, _file_of(record)
    if version.content is not None:
        return Stored(spec.name, version.content)
    fields = _defining_fields(spec)
    if not (record.current and now):
        return Stored(spec.name, render_agent({"name": spec.name, **fields}, spec.prompt).encode())
    # Only the definition was kept, so all else is taken from the file as it is.
    present = _defining_fields(record.current)
    text = with_fields(now.text, {k: value for k, value in fields.items() if value != present[k]})
    if spec.prompt != record.current.prompt:
        body = split_document(text).body
        text = f"{text.removesuffix(body.lstrip())}{spec.prompt.strip()}\n"
    return Stored(spec.name, text.encode())


def _defining_fields(spec: AgentSpec) -> dict[str, object]:
    return {
        "description": spec.description,
        "tools": None if spec.tools is None else list(spec.tools),
        "disallowedTools": list(spec.disallowed_tools) or None,
        "model": spec.model,
    }


def plan_rollback(project: Project, record: Record, written: str, to: str | None) -> Rollback:
    try:
        before, kind = upkeep.own_file(project, written, "rolled back")
    except AgentNotFound as error:
        restore = f"agentctl restore {shlex.quote(record.name)}"
        raise InvalidInput(error.message, f"Bring it back first, with `{restore}`.") from None
    version = earlier(record, record.present) if to is None else record.pick(to)
    if version is None:
        listed = f"Name one that never ran: `agentctl history {record.name}` lists its versions."
        hint = listed if record.versions[1:] else "Edit it first."
        raise InvalidInput(f"No other version of {record.name} has run.", hint)
    after = Stored(before.name, kept_text(record, version).encode(), before.path)
    if after.parsed.name != before.name:
        after = after.called(before.name, kind)
    differs = version is not record.present or is_reworded(record)
    return Rollback(version, before, after, kind, differs)


def roll_back(project: Project, rollback: Rollback) -> None:
    """What the file held becomes a version, or if it was broken a removal, so nothing is lost."""
    upkeep.save_edit(project, rollback.before, rollback.after, rollback.kind)
