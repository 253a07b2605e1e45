from itertools import takewhile
from pathlib import PurePath
from typing import Annotated

from msgspec import Meta

from agentctl.tools.access import FileAccess
from agentctl.tools.output import page
from agentctl.tools.patterns import compile_glob
from agentctl.tools.reading import reading
from agentctl.tools.tool import Arguments, Tool, ToolError
from agentctl.tools.walk import walk

MOST_PATHS = 500


class GlobArguments(Arguments):
    pattern: Annotated[str, Meta(min_length=1, description="Such as src/**/*.{js,ts}.")]
    path: Annotated[str, Meta(description="The folder to search; by default the workspace.")] = "."


def glob(arguments: GlobArguments, access: FileAccess) -> str:
    # The pattern's leading folders are a path like any other, and may be absolute.
    parts = PurePath(arguments.pattern).parts
    folders = list(takewhile(lambda part: not set(part) & set("*?[{\\"), parts[:-1]))
    pattern = "/".join(parts[len(folders) :])
    start = access.locate(str(PurePath(arguments.path, *folders)))
    if not start.is_dir():
        raise ToolError(f"{access.name_of(start)} is not a folder.")

    matches = compile_glob(pattern)
    is_recursive = "**" in pattern
    names = (
        access.name_of(path) + ("/" if path.is_dir() else "")
        for path in walk(start, access, depth=None if is_recursive else pattern.count("/") + 1)
        if matches(str(path.relative_to(start))) and not (is_recursive and path.is_dir())
    )
    return page(names, MOST_PATHS, lambda _: "Use a narrower pattern.") or "No files found."


GLOB = Tool(
    "Glob",
    "Find files by name. `*` lists one folder, its subfolders included; `**/*.py` looks at every "
    "depth. What git ignores is left out.",
    GlobArguments,
    reading(glob),
)
