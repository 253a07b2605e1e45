"""What commands do about runs that live in Temporal. Without such a run, it is never imported."""

import atexit
import time
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import typer

from agentctl.cli import output
from agentctl.cli.temporal_flags import server_from
from agentctl.core.errors import AgentctlError, ExitCode, InvalidInput
from agentctl.core.events import Event, Reply
from agentctl.journal.links import Link
from agentctl.journal.runs import RunRecord
from agentctl.runs.project import Project
from agentctl.temporal.server import Server, require_extra

if TYPE_CHECKING:
    from agentctl.runs.run import Run
    from agentctl.temporal.watching import Watch

_FOLLOW_SECONDS = 0.5


class Distant:
    def __init__(self, project: Project, ctx: typer.Context | None = None) -> None:
        self.flags = server_from(ctx)
        self.in_flight: dict[str, list[Event]] = {}
        """By run, the steps that workers are at."""
        self._project = project
        self._unreachable: dict[str, AgentctlError] = {}

    @cached_property
    def watch(self) -> "Watch":
        require_extra()
        from agentctl.temporal.watching import Watch

        watch = Watch(self._project, self.flags)
        atexit.register(watch.close)
        return watch

    def refresh(self, wanted: str | None = None) -> "Distant":
        """Copies what has happened there. With --temporal, also the runs that began elsewhere."""
        from agentctl.runs.usage import catch_up

        if self.flags.address:
            from agentctl.temporal.adoption import adopt

            self.watch.on_server(self.flags, lambda c: adopt(self._project, c, self.flags, wanted))
        links = self._project.journal.links.open_ones()
        for link in links:
            if link.server not in self._unreachable:
                try:
                    self.in_flight[link.run.id] = self.watch.refresh(link)
                except AgentctlError as error:
                    self._unreachable[link.server] = error
                    output.warn(f"{error.message} Its runs are shown as they were last seen.")
        if links and self._project.journal.calls.uncounted_by_agent("permanent"):
            catch_up(self._project)
        return self

    def keep_up(self, run: RunRecord) -> None:
        if link := self.open_link(run):
            time.sleep(_FOLLOW_SECONDS)
            self.watch.refresh(link)

    def check(self, server: Server) -> None:
        """So that a wrong address leaves no run behind."""
        import asyncio

        self.watch.on_server(server, lambda _: asyncio.sleep(0))

    def open_link(self, run: RunRecord) -> Link | None:
        """Raises if the run is in Temporal, and that cannot be reached."""
        link = self._project.journal.links.of(run)
        if link and link.is_open and link.server in self._unreachable:
            raise self._unreachable[link.server]
        return link if link and link.is_open else None

    def server_for(self, run: RunRecord, *, local: bool) -> Server | None:
        """Where a resume goes on: where the run is, else where the flags say, else where it was."""
        from_link, is_there = self._project.journal.links.of(run), self.open_link(run)
        if local and is_there:
            hint = f"First `agentctl stop {run.id}`, so that no step runs twice."
            raise InvalidInput(f"Run {run.id} is still open in Temporal.", hint)
        if self.flags.address and not (is_there or local):
            return self.flags
        if (local and run.status != "completed") or from_link is None or from_link.is_settled:
            return None
        require_extra()
        from agentctl.temporal.watching import server_of

        return server_of(from_link, self.flags)


def conduct_on_temporal(
    run: "Run",
    server: Server,
    secrets: Mapping[str, str],
    *,
    replies: Mapping[str, Reply],
    detach: bool,
    as_json: bool,
    directory: str | None,
) -> ExitCode:
    """`secrets` are only hidden from what a person types; they never leave this machine."""
    from agentctl.cli.conduct import conduct_with
    from agentctl.temporal.following import Following

    if run.options.allow or run.options.add_dirs:
        output.warn("--allow and --add-dir mean nothing to a worker, which goes by its own flags.")
    if secrets:
        names = ", ".join(secrets)
        output.explain(
            f"Secrets are not sent: each worker takes {names} from its own -p or environment."
        )
    for warning in run.warnings:
        output.warn(warning)
    if detach and run.record.status != "completed":
        link = Following(run, server, replies=replies).detach()
        if as_json:
            output.as_json({"run": run.record.id, "status": "running", "workflow": link.workflow})
        else:
            output.result(run.record.id)
            output.explain(f"It runs in Temporal. Come back with: agentctl resume {run.record.id}")
        return ExitCode.DONE
    code = conduct_with(
        run,
        lambda listener, person: Following(run, server, [listener], person, replies).to_its_end(),
        secrets,
        as_json=as_json,
        directory=directory,
    )
    if run.project.journal.runs.starting_with(run.record.id)[0].status == "completed":
        run.project.journal.links.settle(run.record)
    return code
