"""A workspace with its settings and journal: what every command starts from."""

import copy
import errno
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import msgspec

from agentctl.catalog import trust
from agentctl.catalog.catalog import Catalog, Resolution
from agentctl.catalog.claude_folders import ClaudeFolders
from agentctl.catalog.settings import SettingsLayers, load_privileged_settings
from agentctl.catalog.workspace import Workspace
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import AgentctlError, AgentNotFound, InvalidInput
from agentctl.core.settings import Limits, Settings
from agentctl.core.typos import did_you_mean
from agentctl.journal.errors import (
    FREE_SPACE_HINT,
    WRITE_ACCESS_HINT,
    JournalError,
    JournalUnwritable,
    logger,
)
from agentctl.journal.journal import Journal
from agentctl.journal.removals import Removal
from agentctl.project.provenance import Provenance
from agentctl.project.suggestions import AgentSuggester
from agentctl.project.timestamps import format_local_time
from agentctl.project.transaction import WorkspaceTransaction, finish_pending

if TYPE_CHECKING:
    from filelock import BaseFileLock


_LOCK_WARNING_SECONDS = 5
_LOCK_TIMEOUT_SECONDS = 120
_STATE_FILES = (
    *("workspace.lock", ".gitignore"),
    *("journal.db", "journal.db-wal", "journal.db-shm", "journal.db-journal"),
)


class Project:
    """Gives access to a workspace's settings, agents and journal, each loaded on first use."""

    def __init__(self, workspace: Workspace, env: Mapping[str, str]) -> None:
        self.workspace = workspace
        self.env = env
        self._journal_path = self.workspace.state_dir / "journal.db"
        self._journal: Journal | None = None
        self._on_disk = False
        self._has_warned = False
        self._is_protected = False
        self.run_locks: dict[str, BaseFileLock] = {}
        """By run, the locks that this process has taken."""

    @cached_property
    def _layers(self) -> SettingsLayers:
        return SettingsLayers(self.workspace, self.env)

    @cached_property
    def settings(self) -> Settings:
        """For prices, use `priced_settings`."""
        return self._layers.merged

    @cached_property
    def priced_settings(self) -> Settings:
        """The settings, less each price that an untrusted workspace puts below a known one.

        They are apart from `settings` because the list of prices is slow to load.
        """
        settings, own = self.settings, self._layers.own
        if settings.prices == own.prices:
            return settings
        from agentctl.models.pricing import lowered_prices

        lowered = lowered_prices(settings, own, self.model_env)
        permits = self._layers.own_limits.permits
        refused = {ref for ref in lowered if not permits(f'prices."{ref}"', lowered[ref])}
        kept = {ref: price for ref, price in settings.prices.items() if ref not in refused}
        return msgspec.structs.replace(settings, prices=own.prices | kept)

    @property
    def model_env(self) -> Mapping[str, str]:
        """The environment, plus the provider URLs from the settings where it sets none."""
        from agentctl.models.refs import PROVIDERS

        urls = {}
        for name, provider in self.settings.providers.items():
            if name not in PROVIDERS:
                hint = did_you_mean(name, PROVIDERS) or f"There are: {', '.join(PROVIDERS)}."
                raise InvalidInput(f"The settings name an unknown provider {name!r}.", hint)
            if not self.env.get(PROVIDERS[name].url_variable):
                urls[PROVIDERS[name].url_variable] = provider.base_url
        return {**self.env, **urls}

    def agent_limits(self, agent: AgentSpec) -> Limits:
        """The limits in an agent's file, less those that loosen the user's without trust."""
        return self._layers.own_limits.filter_agent(agent, self.settings)

    def settings_needing_trust(self) -> dict[str, Any]:
        """Privileged settings, looser limits, lower prices and outside imports, trusted or not."""
        from agentctl.catalog.instruction_files import outside_imports

        imports = outside_imports(self.workspace, ClaudeFolders.find(self.workspace, self.env))
        return load_privileged_settings(self.workspace) | self._loosening() | imports

    def untrusted_settings(self) -> dict[str, Any]:
        settings = load_privileged_settings(self.workspace)
        if settings and trust.is_trusted(self.workspace, settings):
            settings = {}
        trusted = trust.trusted_limits(self.workspace)
        return settings | {k: v for k, v in self._loosening().items() if trusted.get(k) != v}

    def _loosening(self) -> dict[str, Any]:
        own_limits, settings = self._layers.own_limits, self.priced_settings
        for agent in self.catalog().agents() if own_limits.limits_steps else ():
            own_limits.filter_agent(agent, settings)
        return own_limits.loosening

    def trust(self, settings: Mapping[str, Any]) -> None:
        """Trusts exactly these values. With none, it ends all trust in this workspace."""
        privileged = trust.privileged_settings(settings)
        if not settings:
            trust.revoke_trust(self.workspace)
        if privileged:
            trust.grant_trust(self.workspace, privileged)
        if limits := {key: settings[key] for key in settings if key not in privileged}:
            trust.trust_limits(self.workspace, limits)
        for name in ("_layers", "settings", "priced_settings"):
            vars(self).pop(name, None)

    @property
    def journal(self) -> Journal:
        """The journal: empty and in memory until the first write, so reading creates no file."""
        if self._journal is None:
            if self._has_journal():
                self._open_on_disk()
            self._journal = self._journal or Journal(None)
        return self._journal

    def with_scratch_journal(self) -> "Project":
        """A copy whose journal is empty and stays in memory."""
        scratch = copy.copy(self)
        scratch._journal, scratch._on_disk = Journal(None), True
        return scratch

    def _has_journal(self) -> bool:
        try:
            return self._journal_path.stat().st_size > 0
        except (FileNotFoundError, NotADirectoryError):
            return False
        except PermissionError as error:
            raise JournalError(
                f"The journal {self._journal_path} cannot be read: {error.strerror}.",
                f"Its owner can open {self.workspace.state_dir} to others with chmod.",
            ) from error

    def warn_journal_unreadable(self, error: JournalError) -> None:
        """Warns once, for commands that can work from the agent files and registry alone."""
        if not self._has_warned:
            self._has_warned = True
            logger.warning("%s Counts may be behind; `agentctl runs` says more.", error.message)

    def refresh_journal(self) -> None:
        """Lets a watching command see a journal that another process has since created."""
        if not self._on_disk:
            self.close()

    def close(self) -> None:
        if self._journal:
            self._journal.close()
        self._journal, self._on_disk = None, False

    def recover(self) -> None:
        """Finishes a transaction whose process died, so that nobody sees half of it."""
        try:
            is_pending = self.journal.pending_change()
        except JournalError as error:
            self.close()
            self._journal = _UnreadableJournal(error)
            self.warn_journal_unreadable(error)
            return
        try:
            if is_pending:
                self.require_writable()
        except JournalUnwritable as error:
            text = "%s A change to the agents stays half done until it can be."
            logger.warning(text, error.message)

    def require_writable(self) -> None:
        """Raises now if a write would fail, before any money is spent."""
        if not self.workspace.state_dir.exists() and os.access(self.workspace.root, os.W_OK):
            return  # Create nothing yet, in case the command is abandoned.
        with self._write_access():
            pass

    def catalog(self) -> Catalog:
        """Returns a fresh snapshot of the agents."""
        return Catalog(self.workspace, self.settings, self.env)

    def resolve(self, reference: str, catalog: Catalog | None = None) -> Resolution:
        """Resolves an agent's name. On failure, the error suggests others or `restore`."""
        try:
            return (catalog or self.catalog()).resolve(reference)
        except AgentNotFound as error:
            if error.broken_file:
                raise
            for removal in self._restorable(error.name):
                by = f" by run {removal.run}" if removal.run else ""
                suggestion = f" {error.hint}" if (error.hint or "").startswith("Did you") else ""
                when = format_local_time(removal.time)
                raise AgentNotFound(
                    error.name,
                    f"{error.message} It was {removal.reason} on {when}{by}.",
                    f"Bring it back with `agentctl restore {removal.name}`.{suggestion}",
                ) from None
            with suppress(JournalError):
                error.hint = self._suggestions.hint_for(error.name, error.hint)
            raise

    def _restorable(self, name: str) -> list[Removal]:
        try:
            return self.journal.removals.restorable(name)
        except JournalError as error:
            self.warn_journal_unreadable(error)
            return []

    @cached_property
    def _suggestions(self) -> AgentSuggester:
        return AgentSuggester(self)

    def preview(self) -> WorkspaceTransaction:
        """Returns a transaction that holds no lock, to check a change without committing it."""
        in_registry = self.settings.usage == "registry"
        return WorkspaceTransaction(
            self.workspace, self.journal, self.catalog(), counts_in_registry=in_registry
        )

    @contextmanager
    def transaction(self) -> Iterator[WorkspaceTransaction]:
        """Collects changes under the workspace lock, and commits all or none at the end."""
        with self._write_access():
            transaction = self.preview()
            yield transaction
            try:
                transaction.commit()
            except JournalError as error:
                outcome = "Nothing was changed."
                if self.journal.pending_change():
                    outcome = "The next command finishes the change."
                raise type(error)(f"{error.message} {outcome}", error.hint) from error

    @contextmanager
    def _write_access(self) -> Iterator[None]:
        with self.locked():
            self._open_on_disk()
            with self.journal.transaction():
                pass  # If the journal was opened read-only, this raises with the reason.
            finish_pending(self.workspace, self.journal)
            yield

    def _check_state_links(self) -> None:
        """Raises if an untrusted link would lead the state folder's files elsewhere."""
        provenance = Provenance(self.workspace)
        with self.translate_write_errors():
            for name in _STATE_FILES:
                provenance.resolve(self.workspace.state_dir / name)

    def _open_on_disk(self) -> None:
        if not self._on_disk:
            self._check_state_links()
            self.close()
            self._journal, self._on_disk = Journal(self._journal_path), True
            self._journal.when_removed(self._restore_state)

    def _restore_state(self) -> None:
        """Brings back the journal and the locks, if they were removed while a run is under way."""
        held = {run: lock for run, lock in self.run_locks.items() if lock.is_locked}
        if not held:
            return
        with self.translate_write_errors():
            self.workspace.state_dir.mkdir(mode=0o700, exist_ok=True)
            for run, lock in held.items():
                lock.release()
                lock.acquire(timeout=_LOCK_WARNING_SECONDS)
                self.workspace.run_dir(run).mkdir(parents=True, exist_ok=True)
            self.journal.write_back()
            self._is_protected = False
            self._hide_from_git()
        logger.warning(
            "%s was removed during the run. It is back, with all runs, versions and removed "
            "agents. Other files that were removed from its folder, as in RUN_DIR, are lost.",
            self._journal_path,
        )

    def _hide_from_git(self) -> None:
        from agentctl.project.git_clean import protect_from_git_clean

        ignore = self.workspace.state_dir / ".gitignore"
        if not ignore.exists() or not ignore.stat().st_size:
            ignore.write_text("*\n")
        if not self._is_protected:
            protect_from_git_clean(self.workspace)
            self._is_protected = True

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the workspace lock, so that one process at a time changes the workspace."""
        from filelock import FileLock

        self._check_state_links()
        state = self.workspace.state_dir
        lock = FileLock(state / "workspace.lock")
        with ExitStack() as stack:
            with self.translate_write_errors():
                # The journal holds every prompt and answer, so keep it private.
                state.mkdir(mode=0o700, exist_ok=True)
                stack.enter_context(
                    wait_for_lock(lock, "Another agentctl", "is changing this workspace")
                )
                self._hide_from_git()
            yield

    @contextmanager
    def translate_write_errors(self) -> Iterator[None]:
        """Turns an OSError from writing the state folder into an error with a hint."""
        try:
            yield
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            raise JournalUnwritable(
                f"{self.workspace.state_dir} cannot be written: {error.strerror}.",
                FREE_SPACE_HINT if is_full else WRITE_ACCESS_HINT,
            ) from error


@contextmanager
def open_project(folder: Path = Path()) -> Iterator[Project]:
    """Opens a project outside the CLI, with the current environment, and runs recovery."""
    with closing(Project(Workspace.find(folder), dict(os.environ))) as project:
        project.recover()
        yield project


class _UnreadableJournal(Journal):
    """Stands in for an unreadable journal: it has no Temporal links, and all else raises."""

    def __init__(self, error: JournalError) -> None:
        empty = Journal(None)
        self.temporal_links, self.close, self._error = empty.temporal_links, empty.close, error

    def __getattr__(self, _: str) -> NoReturn:
        raise self._error


def wait_for_lock(lock: "BaseFileLock", holder: str, doing: str) -> AbstractContextManager[object]:
    """Acquires a lock. If that takes long, it warns that the `holder` is `doing` something."""
    from filelock import Timeout

    with suppress(Timeout):
        return lock.acquire(timeout=_LOCK_WARNING_SECONDS, poll_interval=0.01)
    logger.warning("%s %s. Waiting for up to %d seconds.", holder, doing, _LOCK_TIMEOUT_SECONDS)
    try:
        return lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS, poll_interval=0.01)
    except Timeout:
        raise AgentctlError(
            f"{holder} has held {lock.lock_file} for {_LOCK_TIMEOUT_SECONDS} seconds.",
            "End that process if it hangs, and try again. `lsof` finds it by that file.",
        ) from None
