"""The bubblewrap command line that confines an agent's command."""

import os
import shutil
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Self

from agentctl.core.supervision import Leave
from agentctl.tools.path_scopes import real_path
from agentctl.tools.rules import NETWORK, Rules
from agentctl.tools.sensitive import why_protected, why_sensitive
from agentctl.tools.toolchains import SYSTEM, is_within, toolchain_paths

# How many names of a folder, nearest first, are looked at before each command.
SCANNED_NAMES = 5000

# Other people's code, where a `.pem` is a list of authorities that programs need.
_UNSCANNED = {"node_modules", "site-packages", "__pycache__", ".venv", "venv", ".tox", "target"}
_CONTROLS = (".git", ".claude", ".mcp.json", "agentctl.toml")
# Readable when agentctl runs as root.
_SYSTEM_SECRETS = ("/etc/shadow", "/etc/gshadow", "/etc/ssl/private")
_CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")

# Where it goes, and the options that put it there.
_Mount = tuple[Path, tuple[str, ...]]


class Sandbox:
    def __init__(
        self, program: str, areas: Sequence[Path], env: Mapping[str, str], rules: Rules
    ) -> None:
        self._program = program
        self._root = areas[0]
        self._areas = areas
        self._env = env
        self._rules = rules
        self._home = Path(env.get("HOME") or Path.home())
        self.outer_path = _outer_path(env, areas)

    @classmethod
    def find(
        cls, root: Path, extra_dirs: Sequence[Path], env: Mapping[str, str], rules: Rules
    ) -> Self | None:
        """None where bubblewrap is not installed."""
        areas = [real_path(area) for area in (root, *extra_dirs)]
        program = shutil.which("bwrap", path=_outer_path(env, areas))
        return cls(program, areas, env, rules) if program else None

    @property
    def description(self) -> str:
        network = "" if self._rules.covers(NETWORK) else " There is no network."
        return (
            "It runs in a sandbox: only what it writes in the workspace lasts, secret files are "
            f"hidden, and .git and settings are read-only unless the user allowed more.{network}"
        )

    def absent_controls(self) -> list[Path]:
        """What does not exist cannot be made read-only."""
        return [self._root / name for name in _CONTROLS if not (self._root / name).exists()]

    def prefix(self) -> list[str]:
        has_network = self._rules.covers(NETWORK)
        mounts = [
            *self._system,
            *(self._network_files() if has_network else ()),
            *(_bound("--bind", area) for area in self._areas if area.is_dir()),
            *chain.from_iterable(map(self._guards, self._areas)),
        ]
        # A folder before what is in it; among equals, the later mount wins.
        mounts.sort(key=lambda mount: len(mount[0].parts))
        emptied = [path for path, how in mounts if how == _HIDDEN_FOLDER]
        return [
            self._program,
            *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL"),
            *(["--share-net"] if has_network else []),
            *(word for path, how in mounts for word in (*how, str(path))),
            # So that a write which would be lost fails instead.
            *(word for path in (*emptied, "/") for word in ("--remount-ro", str(path))),
            *("--setenv", "PATH", os.pathsep.join(os.get_exec_path(self._env))),
            *("--setenv", "TMPDIR", "/tmp", "--chdir", str(self._root), "--"),
        ]

    @cached_property
    def _system(self) -> list[_Mount]:
        """Only what is listed exists inside, which is what hides the host's sockets."""
        mounts: list[_Mount] = [(Path("/dev"), ("--dev",)), (Path("/proc"), ("--proc",))]
        for path in filter(Path.exists, SYSTEM):
            link = ("--symlink", str(path.readlink())) if path.is_symlink() else None
            mounts.append((path, link) if link else _bound("--ro-bind", path))
        for path in dict.fromkeys([Path("/tmp"), Path("/var/tmp"), self._home]):
            if path != Path("/") and not is_within(real_path(path), self._areas):
                mounts.append((path, ("--tmpfs",)))
        secrets = [Path(name) for name in _SYSTEM_SECRETS if os.access(name, os.R_OK)]
        secrets += Path("/etc/ssh").glob("*_key")
        for path in toolchain_paths(self._env, self._home, self._areas):
            mounts.append(_bound("--ro-bind", path))
            secrets += (child for child in _children(path) if why_sensitive(PurePath(child.name)))
        return mounts + [_hidden(path) for path in secrets if not path.is_symlink()]

    def _network_files(self) -> Iterator[_Mount]:
        for name in ("/etc/resolv.conf", *filter(None, map(self._env.get, _CERTIFICATES))):
            path = real_path(Path(name))
            is_ours = is_within(Path(name), self._areas)
            if path.is_file() and not is_ours and not is_within(path, SYSTEM):
                yield _bound("--ro-bind", path)

    def _guards(self, area: Path) -> Iterator[_Mount]:
        guarded = (path for path in islice(self._scan(area), SCANNED_NAMES) if _is_guarded(path))
        for path in guarded:
            real = real_path(path)
            holders = [folder for folder in real.parents if folder in self._areas]
            if real in self._areas or not holders or not os.access(real, os.F_OK):
                continue
            # Binding a link's target would bring back what is hidden under its own name.
            if real != path and why_sensitive(real.relative_to(holders[0])):
                continue
            if why_sensitive(PurePath(path.name)) and not self._is_granted(path, "Read"):
                yield _hidden(real)
            elif not self._is_granted(path, "Write", "Edit"):
                yield _bound("--ro-bind", real)

    def _scan(self, area: Path) -> Iterator[Path]:
        # These come first, however many names the folder holds.
        first = [area / name for name in (*_CONTROLS, ".agentctl", ".env")]
        yield from first
        pending = deque([area])
        while pending:
            for path in _children(pending.popleft()):
                if path not in first:
                    yield path
                is_skipped = path.name in _UNSCANNED or path in self._areas
                if not is_skipped and _is_plain_folder(path) and not _is_guarded(path):
                    pending.append(path)

    def _is_granted(self, path: Path, *tools: str) -> bool:
        """Whether a rule names this file, or everything in this folder."""
        name = path.relative_to(self._root) if path.is_relative_to(self._root) else path
        subject = str(name / "*" if path.is_dir() else name)
        return any(self._rules.covers(Leave(tool, subject, "")) for tool in tools)


_HIDDEN_FOLDER = ("--perms", "0755", "--tmpfs")


def _outer_path(env: Mapping[str, str], areas: Sequence[Path]) -> str:
    """PATH for what runs outside. A `bash` or `bwrap` that a command wrote would be a way out."""

    def is_safe(folder: Path) -> bool:
        is_writable = is_within(folder, areas) or is_within(real_path(folder), areas)
        return folder.is_absolute() and (not is_writable or Path("/") in areas)

    return os.pathsep.join(entry for entry in os.get_exec_path(env) if is_safe(Path(entry)))


def _bound(option: str, path: Path) -> _Mount:
    return path, (option, str(path))


def _hidden(path: Path) -> _Mount:
    # A device on a mount that allows none: opening it is denied.
    return path, _HIDDEN_FOLDER if path.is_dir() else ("--ro-bind", os.devnull)


def _is_guarded(path: Path) -> bool:
    # A virtual environment is sometimes called `.env`.
    return why_protected(PurePath(path.name)) is not None and not os.access(
        path / "pyvenv.cfg", os.F_OK
    )


def _is_plain_folder(path: Path) -> bool:
    with suppress(OSError):
        return path.is_dir() and not path.is_symlink() and not (path / "pyvenv.cfg").exists()
    return False


def _children(folder: Path) -> list[Path]:
    with suppress(OSError):
        return list(folder.iterdir())
    return []
