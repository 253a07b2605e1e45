"""The folders outside the system's own that the programs on PATH need in order to run."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from agentctl.tools.path_scopes import real_path

SYSTEM = tuple(
    map(
        Path,
        (
            *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"),
            *("/etc", "/opt", "/sys", "/snap", "/nix/store", "/gnu/store"),
        ),
    )
)
# One of these beside `bin` marks an installation, of which all is needed.
_MARKS = ("pyvenv.cfg", "lib", "libexec", "versions", "installs", "conda-meta")
# Libraries that a toolchain keeps in the home folder, away from its programs.
_LIBRARIES = (".local/lib", ".rustup", ".cargo/registry", "go/pkg/mod", ".m2/repository")
_MOST_LINKS = 20


def toolchain_paths(env: Mapping[str, str], home: Path, writable: Sequence[Path]) -> list[Path]:
    """Outermost first; none holds another, and none is or holds the home folder."""
    entries = [Path(os.path.normpath(entry)) for entry in os.get_exec_path(env)]
    found = [home / name for name in _LIBRARIES]
    for folder in filter(Path.is_absolute, [*entries, writable[0] / ".venv/bin"]):
        with suppress(OSError):
            if is_within(folder, writable) or is_within(real_path(folder), writable):
                found += _base_interpreter(folder, home)
            elif not is_within(folder, SYSTEM) or folder.is_relative_to(home):
                found += [_installation(folder, home) or folder, *_linked(folder, home)]
    kept: list[Path] = []
    for path in sorted({*found, *map(real_path, found)}, key=lambda path: path.parts):
        is_shown = is_within(path, SYSTEM) and not path.is_relative_to(home)
        if not (is_shown or is_within(path, [*kept, *writable]) or _is_shared(path, home)):
            kept += [path] if os.access(path, os.R_OK) else []
    return kept


def is_within(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _is_shared(folder: Path, home: Path) -> bool:
    """Whether it is a place for all kinds of things, rather than one program's."""
    real = real_path(folder)
    shared = (home / ".local", Path("/tmp"), Path("/var"), Path("/run"))
    return real_path(home).is_relative_to(real) or real in map(real_path, shared)


def _installation(folder: Path, home: Path) -> Path | None:
    prefix = folder.parent
    is_marked = any((prefix / mark).exists() for mark in _MARKS)
    is_programs = folder.name in ("bin", "sbin", "shims", "condabin")
    return prefix if is_programs and is_marked and not _is_shared(prefix, home) else None


def _linked(folder: Path, home: Path) -> Iterator[Path]:
    """Where the links in a folder of programs lead: pipx's environments, a venv's Python."""
    for program in folder.iterdir():
        for target in _hops(program):
            yield _installation(target.parent, home) or target


def _base_interpreter(folder: Path, home: Path) -> Iterator[Path]:
    """A command can plant links in the workspace, so these lead only to a Python installation."""
    for target in _hops(folder / "python"):
        prefix = _installation(target.parent, home)
        if prefix and any(prefix.glob("lib/python3*/os.py")):
            yield prefix


def _hops(program: Path) -> Iterator[Path]:
    if program.is_symlink() and program.is_file() and os.access(program, os.X_OK):
        for _ in range(_MOST_LINKS):
            if not program.is_symlink():
                return
            program = Path(os.path.normpath(program.parent / program.readlink()))
            yield program
