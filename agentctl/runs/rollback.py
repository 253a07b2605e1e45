"""Puts an earlier version of an agent back in its file."""

import shlex
from dataclasses import dataclass

from agentctl.catalog.agent_file import render_agent
from agentctl.core.errors import AgentNotFound, InvalidInput
from agentctl.runs import upkeep
from agentctl.runs.agent_files import OwnKind, Stored
from agentctl.runs.project import Project
from agentctl.runs.versions import Record, Version


@dataclass(frozen=True)
class Rollback:
    version: Version
    before: Stored
    after: Stored
    kind: OwnKind


def text_of(record: Record, version: Version) -> str:
    """As its file read, or would read today: a rename or a promotion is no edit."""
    current, spec = record.current, version.spec
    if current and current.path and not current.remote and version is record.present:
        return Stored.read(current).text
    if version.content is not None:
        file = Stored(spec.name, version.content)
    else:
        # Only the definition was kept, so all else is taken from the file as it is.
        others = Stored.read(current).parsed.fields if current and current.prompt else {}
        behaviour = {
            "tools": None if spec.tools is None else list(spec.tools),
            "disallowedTools": list(spec.disallowed_tools) or None,
            "model": spec.model,
        }
        fields = {"name": spec.name, "description": spec.description, **others, **behaviour}
        file = Stored(spec.name, render_agent(fields, spec.prompt).encode())
    if current and (current.name, current.kind) != (spec.name, spec.kind):
        file = file.called(current.name, "permanent" if current.kind == "permanent" else "temp")
    return file.text


def plan_rollback(project: Project, record: Record, written: str, to: str | None) -> Rollback:
    try:
        before, kind = upkeep.own_file(project, written, "rolled back")
    except AgentNotFound as error:
        restore = f"agentctl restore {shlex.quote(record.name)}"
        raise InvalidInput(error.message, f"Bring it back first, with `{restore}`.") from None
    version = record.pick(to)
    after = Stored(before.name, text_of(record, version).encode(), before.path)
    if after.parsed.name != before.name:
        after = after.called(before.name, kind)
    return Rollback(version, before, after, kind)


def roll_back(project: Project, rollback: Rollback) -> None:
    """What the file held becomes a version, or if it was broken a removal, so nothing is lost."""
    upkeep.save_edit(project, rollback.before, rollback.after, rollback.kind)
