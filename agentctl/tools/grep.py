import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from agentctl.tools.access import FileAccess, TooLarge
from agentctl.tools.output import lines_of, page
from agentctl.tools.patterns import compile_glob, compile_regex
from agentctl.tools.reading import reading
from agentctl.tools.tool import Arguments, Tool, ToolError
from agentctl.tools.walk import walk

# The file types of ripgrep that are more than one extension of the same name.
_EXTENSIONS = {
    "c": "c,h",
    "cpp": "cpp,cc,cxx,hpp,hh,h",
    "csharp": "cs",
    "js": "js,jsx,mjs,cjs",
    "kotlin": "kt,kts",
    "markdown": "md,markdown",
    "py": "py,pyi",
    "python": "py,pyi",
    "ruby": "rb",
    "rust": "rs",
    "sh": "sh,bash,zsh",
    "ts": "ts,tsx,mts,cts",
    "yaml": "yaml,yml",
}

Lines = Annotated[int, Meta(ge=0, le=1000, description="Lines of context, in content mode.")]


class GrepArguments(Arguments):
    pattern: Annotated[str, Meta(min_length=1, description="A regular expression (RE2 syntax).")]
    path: Annotated[str, Meta(description="A file or folder; by default the workspace.")] = "."
    glob: Annotated[str, Meta(description="Only files like *.py or src/**/*.{js,ts}.")] = ""
    type: Annotated[str, Meta(description="Only files of a type such as py, js or rust.")] = ""
    output_mode: Literal["files_with_matches", "content", "count"] = "files_with_matches"
    ignore_case: Annotated[bool, Meta(description="Ignore case.")] = field(default=False, name="-i")
    numbered: Annotated[bool, Meta(description="Number the lines.")] = field(
        default=True, name="-n"
    )
    after: Lines = field(default=0, name="-A")
    before: Lines = field(default=0, name="-B")
    around: Lines = field(default=0, name="-C")
    context: Lines = 0
    multiline: Annotated[bool, Meta(description="Let a match, and `.`, span lines.")] = False
    head_limit: Annotated[int, Meta(ge=0, description="The most lines of output.")] = 250
    offset: Annotated[int, Meta(ge=0, le=10**9, description="Lines of output to skip.")] = 0


def grep(arguments: GrepArguments, access: FileAccess) -> str:
    found = page(
        islice(_search(arguments, access), arguments.offset, None),
        arguments.head_limit or sys.maxsize,
        lambda kept: f"Narrow the search, or go on with offset={arguments.offset + kept}.",
    )
    return found or "No matches found."


def _search(arguments: GrepArguments, access: FileAccess) -> Iterator[str]:
    flags = "m" + "i" * arguments.ignore_case + "s" * arguments.multiline
    regex = compile_regex(f"(?{flags}){arguments.pattern}")
    start = access.locate(arguments.path)
    for path in _files(start, arguments, access):
        try:
            text = access.text_of(path)
        except TooLarge as error:
            yield f"[Not searched: {error}]"
            continue
        except (ToolError, OSError):
            if path == start:
                raise
            continue  # binary, secret or unreadable
        hits = _matching_lines(regex, text, arguments.multiline)
        if not hits:
            continue
        name = access.name_of(path)
        if arguments.output_mode == "content":
            yield from _with_context(name, lines_of(text), hits, arguments)
        else:
            yield f"{name}:{len(hits)}" if arguments.output_mode == "count" else name


def _files(start: Path, arguments: GrepArguments, access: FileAccess) -> Iterator[Path]:
    if not start.is_dir():
        yield start
        return
    is_excluding = arguments.glob.startswith("!")
    pattern = arguments.glob.removeprefix("!") or "*"
    fits_glob = compile_glob(pattern if "/" in pattern else f"**/{pattern}")
    extensions = _EXTENSIONS.get(arguments.type, arguments.type)
    fits_type = compile_glob(f"*.{{{extensions}}}" if extensions else "*")
    for path in walk(start, access):
        fits = fits_glob(str(path.relative_to(start))) or fits_glob(access.name_of(path))
        if fits != is_excluding and fits_type(path.name) and path.is_file():
            yield path


def _matching_lines(regex: Any, text: str, multiline: bool) -> set[int]:
    """Indexes of the lines that match."""
    data = text.encode()
    # One pass over the whole file rules most files out.
    if not data or not regex.search(data):
        return set()
    lines = data.removesuffix(b"\n").split(b"\n")
    if not multiline:
        return {index for index, line in enumerate(lines) if regex.search(line)}
    hits: set[int] = set()
    first = position = 0
    for match in regex.finditer(data):
        start, end = match.span()
        first += data.count(b"\n", position, start)
        last = first + data.count(b"\n", start, max(start, end - 1))
        hits.update(range(first, min(last + 1, len(lines))))
        position = start
    return hits


def _with_context(
    name: str, lines: list[str], hits: set[int], arguments: GrepArguments
) -> Iterator[str]:
    around = arguments.around or arguments.context
    before, after = arguments.before or around, arguments.after or around
    shown_to = 0
    for hit in sorted(hits):
        first = max(hit - before, shown_to)
        if (before or after) and 0 < shown_to < first:
            yield "--"
        shown_to = min(hit + after + 1, len(lines))
        for index in range(first, shown_to):
            mark = ":" if index in hits else "-"
            number = f"{index + 1}{mark}" if arguments.numbered else ""
            yield f"{name}{mark}{number}{lines[index]}"


GREP = Tool(
    "Grep",
    "Search the text of files. Gives the names of the files that match, or with "
    "output_mode=content the lines. Binary files and what git ignores are left out.",
    GrepArguments,
    reading(grep),
)
