"""Decides what becomes of each agent in a source, and writes those that are taken."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from agentctl.catalog.catalog import Catalog
from agentctl.catalog.formats.format import Format
from agentctl.catalog.names import check_new_name
from agentctl.catalog.workspace import Workspace
from agentctl.core.errors import InvalidInput
from agentctl.core.text import counted, did_you_mean
from agentctl.runs.agent_files import Stored, bare_name, remove
from agentctl.runs.changes import Change
from agentctl.runs.exchange.arrivals import (
    Arrival,
    Source,
    content_digest,
    recorded_origin,
    told_apart,
)
from agentctl.runs.exchange.cloning import cloned, is_url, without_credentials
from agentctl.runs.exchange.finding import Finder, PassedOver, explained
from agentctl.runs.project import Project
from agentctl.runs.usage import entry_for

Reason = Literal[
    "unchanged",
    "origin changed",
    "edited here",
    "both changed",
    "name taken",
    "copy",
    "ours",
    "declined",
    "unusable",
    "not an agent",
]


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    format: Format | None = None
    ref: str | None = None
    only: Sequence[str] = ()
    new_name: str | None = None
    update: bool = False
    force: bool = False
    dry_run: bool = False


@dataclass(frozen=True)
class Outcome:
    file: str
    status: Literal["added", "replaced", "skipped"]
    arrival: Arrival | None = None
    reason: Reason | None = None
    detail: str | None = None
    path: Path | None = None
    in_the_way: list[Stored] = field(default_factory=list)


@dataclass(frozen=True)
class ImportReport:
    source: Source
    outcomes: list[Outcome]


def import_agents(
    project: Project, written: str, options: ImportOptions, accepts: Callable[[Arrival], bool]
) -> ImportReport:
    """`accepts` is shown each agent that would gain power, before anything is written."""
    with _opened(project, written, options.ref) as (path, source):
        arrivals, skipped = _read(project, path, options)
    if not arrivals and all(each.reason == "not an agent" for each in skipped):
        raise InvalidInput(
            f"No agent was found in {source.address if source.commit else written}.",
            "Agents are sought in folders called agents, and among files with a name and a "
            "description. To import any other file, name the file itself.",
        )
    arrivals = _chosen(arrivals, options)
    outcomes = _decide(project.workspace, project.catalog(), arrivals, source, options)
    wanted = []
    for index, outcome in enumerate(outcomes):
        if outcome.arrival and outcome.status != "skipped":
            if outcome.arrival.powers and not accepts(outcome.arrival):
                outcomes[index] = Outcome(outcome.file, "skipped", outcome.arrival, "declined")
            else:
                wanted.append(outcome.arrival)
    if wanted and not options.dry_run:
        with project.changing() as change:
            # Decided again: the workspace may have changed while a person was being asked.
            final = _decide(change.workspace, change.catalog, wanted, source, options)
            _write(change, final, source)
        outcomes = [*final, *(each for each in outcomes if each.status == "skipped")]
    others = [] if options.only else skipped
    return ImportReport(source, sorted([*outcomes, *others], key=lambda each: each.file))


@contextmanager
def _opened(project: Project, written: str, ref: str | None) -> Iterator[tuple[Path, Source]]:
    if is_url(written):
        with cloned(written, ref, project.env) as (tree, commit):
            yield tree, Source(without_credentials(written), commit)
        return
    path = Path(os.path.realpath(os.path.expanduser(written)))  # noqa: PTH111 (never raises)
    if not written or not (path.is_dir() or path.is_file()):
        raise InvalidInput(
            f"There is no file or folder {without_credentials(written)!r}.",
            "Give one, or a git address such as https://HOST/OWNER/REPO.",
        )
    if ref:
        raise InvalidInput("--ref is for a git address.", f"Write the folder as {path.as_uri()}.")
    folder = path if path.is_dir() else path.parent
    # The record is committed with the agent, and need not tell who the user is.
    address = project.workspace.display(folder)
    if Path(address).is_relative_to(Path.home()):
        address = str("~" / folder.relative_to(Path.home()))
    yield path, Source(address)


def _read(
    project: Project, path: Path, options: ImportOptions
) -> tuple[list[Arrival], list[Outcome]]:
    workspace = project.workspace
    ids = {agent.id for agent in project.catalog().agents() if agent.kind == "permanent"}
    arrivals, skipped = [], []
    for found in Finder(path, options.format).find():
        if isinstance(found, PassedOver):
            reason: Reason = "unusable" if found.problem else "not an agent"
            skipped.append(Outcome(found.file, "skipped", None, reason, found.problem))
        elif not options.new_name and (
            found.path.is_relative_to(workspace.agents_dir)
            or (found.export_of in ids and found.path.is_relative_to(workspace.root))
        ):
            skipped.append(Outcome(found.file, "skipped", None, "ours"))
        else:
            try:
                arrival = Arrival.of(found)
                if not options.new_name:
                    arrival.check_name()
                arrivals.append(arrival)
            except InvalidInput as error:
                skipped.append(Outcome(found.file, "skipped", None, "unusable", explained(error)))
    arrivals, copies = told_apart(arrivals)
    for copy, first in copies:
        detail = f"It is the same as {first.found.file}."
        skipped.append(Outcome(copy.found.file, "skipped", copy, "copy", detail))
    return arrivals, skipped


def _chosen(arrivals: list[Arrival], options: ImportOptions) -> list[Arrival]:
    names, only = [each.name for each in arrivals], [bare_name(name) for name in options.only]
    for name in only:
        if name not in names:
            hint = did_you_mean(name, names) or "--dry-run without --only lists them."
            raise InvalidInput(f"The source has no usable agent called {name!r}.", hint)
    arrivals = [each for each in arrivals if not only or each.name in only]
    if options.new_name is None:
        return arrivals
    if len(arrivals) > 1:
        raise InvalidInput(
            f"--as names one agent, and the source has {counted(len(arrivals), 'agent')}.",
            "Pick one with --only NAME.",
        )
    return [each.called(check_new_name(options.new_name)) for each in arrivals]


def _decide(
    workspace: Workspace,
    catalog: Catalog,
    arrivals: list[Arrival],
    source: Source,
    options: ImportOptions,
) -> list[Outcome]:
    owners = {Path(a.path or ""): a.name for a in catalog.agents() if a.kind == "permanent"}
    by_name = defaultdict(list)
    for path, name in owners.items():
        by_name[name].append(path)
    outcomes = []
    for arrival in arrivals:
        named = by_name[arrival.name]
        target = named[0] if named else workspace.agents_dir / f"{arrival.name}.md"
        outcome = Outcome(arrival.found.file, "added", arrival, path=target)
        if not os.path.lexists(target):
            outcomes.append(outcome)
            continue
        if not target.is_file():
            detail = f"{workspace.display(target)} is in the way, and is no file. Move it."
            outcomes.append(replace(outcome, status="skipped", reason="name taken", detail=detail))
            continue
        old = [Stored(owners.get(p, arrival.name), p.read_bytes(), p) for p in named or [target]]
        reason = _difference(old[0], arrival, source) if len(named) == 1 else "name taken"
        replaces = options.force or (options.update and reason == "origin changed")
        if replaces and reason != "unchanged":
            outcomes.append(replace(outcome, status="replaced", reason=reason, in_the_way=old))
        else:
            outcomes.append(replace(outcome, status="skipped", reason=reason))
    return outcomes


def _difference(local: Stored, arrival: Arrival, source: Source) -> Reason:
    digest, origin = content_digest(local), recorded_origin(local)
    if digest == arrival.digest:
        return "unchanged"
    if origin.get("digest") == arrival.digest:
        return "edited here"
    # One file may be reached by naming it, or any folder above it.
    was = Path(str(origin.get("source")), str(origin.get("file")))
    if was != Path(source.address, arrival.found.file):
        return "name taken"
    return "origin changed" if origin.get("digest") == digest else "both changed"


def _write(change: Change, outcomes: list[Outcome], source: Source) -> None:
    taken = [each for each in outcomes if each.status != "skipped"]
    for old in (old for outcome in taken for old in outcome.in_the_way):
        # As after an edit, the entry and its count stay with a name that lives on.
        lives_on = any(each.arrival and each.arrival.name == old.name for each in taken)
        entry = None if lives_on else change.entry(old.name)
        remove(change, old, "permanent", "overwritten", entry=entry)
        if entry is not None:
            change.set_entry(old.name, None)
    for outcome in sorted(taken, key=lambda each: str(each.path)):
        assert outcome.arrival is not None
        assert outcome.path is not None
        agent = outcome.arrival.with_origin(source)
        change.write(outcome.path, None, agent.content)
        spec = agent.parsed.spec("permanent", path=outcome.path)
        change.set_entry(agent.name, entry_for(change, spec))
