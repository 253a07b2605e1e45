"""A workspace with its settings and journal: what every command starts from."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any

from agentctl.catalog import trust
from agentctl.catalog.catalog import Catalog, Resolution
from agentctl.catalog.settings import load_settings, powerful_settings
from agentctl.catalog.workspace import Workspace
from agentctl.core.errors import AgentctlError, AgentNotFound, InvalidInput
from agentctl.core.settings import Settings
from agentctl.core.text import did_you_mean
from agentctl.journal.journal import Journal
from agentctl.runs.changes import Change, finish_pending
from agentctl.runs.clock import local_time
from agentctl.runs.search.suggestions import Suggestions

_LOCK_SECONDS = 120


class Project:
    def __init__(self, workspace: Workspace, env: Mapping[str, str]) -> None:
        self.workspace = workspace
        self.env = env
        self._journal_path = self.workspace.state_dir / "journal.db"
        self._journal: Journal | None = None
        self._on_disk = False

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.workspace, self.env)

    @property
    def model_env(self) -> Mapping[str, str]:
        """The environment, with the settings' addresses where it has none."""
        from agentctl.models.refs import PROVIDERS

        addresses = {}
        for name, provider in self.settings.providers.items():
            if name not in PROVIDERS:
                hint = did_you_mean(name, PROVIDERS) or f"There are: {', '.join(PROVIDERS)}."
                raise InvalidInput(
                    f"The settings name a provider {name!r}, which there is not.", hint
                )
            if not self.env.get(PROVIDERS[name].url_variable):
                addresses[PROVIDERS[name].url_variable] = provider.base_url
        return {**self.env, **addresses}

    def untrusted_settings(self) -> dict[str, Any]:
        settings = powerful_settings(self.workspace)
        return {} if not settings or trust.is_trusted(self.workspace, settings) else settings

    def trust(self, settings: Mapping[str, Any]) -> None:
        """Exactly these, in the place of any that were trusted before."""
        if settings:
            trust.trust(self.workspace, settings)
        else:
            trust.revoke(self.workspace)
        vars(self).pop("settings", None)

    @property
    def journal(self) -> Journal:
        """Empty and in memory until something is written, so that reading creates nothing."""
        if self._journal is None:
            if self._journal_path.exists():
                with self._lock() if self._journal_path.stat().st_size == 0 else nullcontext():
                    self._open_on_disk()
            self._journal = self._journal or Journal(None)
        return self._journal

    def look_again(self) -> None:
        """For a command that watches: another process may have made the journal since."""
        if not self._on_disk:
            self.close()

    def close(self) -> None:
        if self._journal:
            self._journal.close()
        self._journal, self._on_disk = None, False

    def recover(self) -> None:
        """Finish the change of a process that died, so that nobody sees half of it."""
        if self.journal.pending():
            with self._lock():
                finish_pending(self.workspace, self.journal)

    def catalog(self) -> Catalog:
        """The agents as they are now."""
        return Catalog(self.workspace, self.settings, self.env)

    def resolve(self, written: str, catalog: Catalog | None = None) -> Resolution:
        try:
            return (catalog or self.catalog()).resolve(written)
        except AgentNotFound as error:
            removals = [] if error.broken_file else self.journal.removals.restorable(error.name)
            for removal in removals:
                by = f" by run {removal.run}" if removal.run else ""
                near = f" {error.hint}" if (error.hint or "").startswith("Did you") else ""
                raise AgentNotFound(
                    error.name,
                    f"{error.message} It was {removal.reason} on {local_time(removal.time)}{by}.",
                    f"Bring it back with `agentctl restore {removal.name}`.{near}",
                ) from None
            if not error.broken_file:
                error.hint = self._suggestions.hint_for(error.name, error.hint)
            raise

    @cached_property
    def _suggestions(self) -> Suggestions:
        return Suggestions(self)

    @contextmanager
    def changing(self) -> Iterator[Change]:
        """Collect a change under the workspace's lock. It happens at the end, or not at all."""
        with self._lock():
            self._open_on_disk()
            finish_pending(self.workspace, self.journal)
            change = Change(self.workspace, self.journal, self.catalog())
            yield change
            change.commit()

    def _open_on_disk(self) -> None:
        if not self._on_disk:
            self.close()
            self._journal, self._on_disk = Journal(self._journal_path), True

    @contextmanager
    def _lock(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        state = self.workspace.state_dir
        # The journal holds every prompt and answer, which other accounts have no need to read.
        state.mkdir(mode=0o700, exist_ok=True)
        lock = FileLock(state / "workspace.lock")
        try:
            lock.acquire(timeout=_LOCK_SECONDS, poll_interval=0.01)
        except Timeout:
            raise AgentctlError(
                f"Another agentctl has held {lock.lock_file} for {_LOCK_SECONDS} seconds.",
                "End that process if it hangs, and try again.",
            ) from None
        try:
            ignore = state / ".gitignore"
            if not ignore.exists() or not ignore.stat().st_size:
                ignore.write_text("*\n")
            yield
        finally:
            lock.release()
