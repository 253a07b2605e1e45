"""What commands do about runs that live in Temporal. Without such a run, it is never imported."""

import atexit
import time
from functools import cached_property
from typing import TYPE_CHECKING

import typer

from agentctl.cli import output
from agentctl.cli.temporal_flags import server_from
from agentctl.core.errors import AgentctlError, InvalidInput
from agentctl.core.events import Event
from agentctl.journal.links import Link
from agentctl.journal.runs import RunRecord
from agentctl.runs.history import LATEST
from agentctl.runs.project import Project
from agentctl.temporal.server import Server, require_extra, server_of

if TYPE_CHECKING:
    from agentctl.temporal.watching import Watch

_FOLLOW_SECONDS = 0.5
_ADOPTION_SECONDS = 5


class Distant:
    def __init__(
        self, project: Project, ctx: typer.Context | None = None, *, is_quiet: bool = False
    ) -> None:
        """`is_quiet` is for a view that redraws itself, and shows `warnings` as its own lines."""
        self.flags = server_from(ctx)
        self.in_flight: dict[str, list[Event]] = {}
        """By run, the steps that workers are at, or that wait for one."""
        self.warnings: list[str] = []
        """Of the latest refresh."""
        self._is_quiet = is_quiet
        self._project = project
        self._unreachable: dict[str, AgentctlError] = {}
        self._hindrances: list[str] = []
        self._said: set[str] = set()
        self._adopted_at: float | None = None

    @cached_property
    def watch(self) -> "Watch":
        require_extra()
        from agentctl.temporal.watching import Watch

        watch = Watch(self._project, self.flags)
        atexit.register(watch.close)
        return watch

    def refresh(self, wanted: str | None = None) -> "Distant":
        """Copies what has happened there. With --temporal, also the runs that began elsewhere."""
        self.in_flight, self._hindrances, self._unreachable = {}, [], {}
        self.warnings = []
        if self.flags.address:
            self._adopt(wanted)
        links = self._open_links(wanted)
        for link in links:
            self._look_at(link)
        if links or self.flags.address:
            self._count_usage()
        return self

    def tell_what_waits(self) -> None:
        """For a worker, or for its owner to come back."""
        owed = (
            f"Run {run.id} has completed. Carry out its --promote: agentctl resume {run.id}"
            for run in self._project.journal.links.owing_promotion()
        )
        for text in (*self._hindrances, *owed):
            self._warn_once(text)

    def keep_up(self, run: RunRecord) -> None:
        if self.open_link(run):
            time.sleep(_FOLLOW_SECONDS)
            self.refresh(run.id).tell_what_waits()

    def check(self, server: Server) -> None:
        """So that a wrong address leaves no run behind."""
        import asyncio

        self.watch.on_server(server, lambda _: asyncio.sleep(0))

    def open_link(self, run: RunRecord) -> Link | None:
        link = self._project.journal.links.of(run)
        return link if link and link.is_open else None

    def server_for(self, run: RunRecord, *, local: bool) -> Server | None:
        """Where a resume goes on: where the run is, else where the flags say, else where it was."""
        link = self._project.journal.links.of(run)
        if link and not link.is_settled and run.status == "completed":
            require_extra()
            return server_of(link.server, self.flags)
        if link and link.is_open:
            if link.server in self._unreachable:
                raise self._unreachable[link.server]
            if local and run.status in ("running", "paused"):
                hint = f"First `agentctl stop {run.id}`, so that no step runs twice."
                raise InvalidInput(f"Run {run.id} is still open in Temporal.", hint)
            return None if local else server_of(link.server, self.flags)
        if local:
            return None
        was = Server.from_store(link.server) if link and not link.is_settled else None
        if was and self.flags.address in ("", was.address):
            require_extra()
            return self.flags.over(was)
        return self.flags if self.flags.address else None

    def _open_links(self, wanted: str | None) -> list[Link]:
        start = "" if wanted in (None, LATEST) else wanted or ""
        return [it for it in self._project.journal.links.open_ones() if it.run.id.startswith(start)]

    def _adopt(self, wanted: str | None) -> None:
        from agentctl.temporal.adoption import adopt

        last, now = self._adopted_at, time.monotonic()
        if last is not None and now - last < _ADOPTION_SECONDS:
            return
        self._adopted_at = now
        try:
            self.watch.on_server(self.flags, lambda c: adopt(self._project, c, self.flags, wanted))
        except AgentctlError as error:
            if last is None:
                raise
            self._warn_once(error.message)  # Someone who is watching outlasts it.

    def _look_at(self, link: Link) -> None:
        if link.server in self._unreachable:
            return
        try:
            sighting = self.watch.refresh(link)
        except AgentctlError as error:
            self._unreachable[link.server] = error
            self._warn_once(f"{error.message} Its runs are shown as they were last seen.")
            return
        self.in_flight[link.run.id] = sighting.in_flight
        self._hindrances += sighting.warnings

    def _count_usage(self) -> None:
        from agentctl.runs.usage import catch_up

        try:
            if self._project.journal.calls.uncounted_by_agent("permanent"):
                catch_up(self._project)
        except AgentctlError as error:
            self._warn_once(f"Usage counts wait in the journal. {error.message}")

    def _warn_once(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
        if text not in self._said and not self._is_quiet:
            self._said.add(text)
            output.warn(text)
