"""Finds the simple commands in a command line, and the files that they name.

It serves deny and ask rules, so it errs on the side of finding too much.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

import msgspec

_QUOTED = r"""\\.|'[^']*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(
    rf"""(?P<redirect>\d?(?:&>>?|[<>]&|>[>|]|<<<|<<-?|<>|[<>]))
      | (?P<separator>[;&|()\n])
      | (?P<word>(?:[^\s;&|()<>'"\\]|{_QUOTED})++)""",
    re.VERBOSE | re.DOTALL,
)
# After one of these, quotes no longer tell text from commands.
_HIDES_COMMANDS = re.compile(r"\$[('{]|`|<<|(?<![^\s;&|()])#")
_ANY_SEPARATOR = re.compile(r"[;|()`{}\n]|(?<![<>])&(?!>)")
_ASSIGNMENT = re.compile(r"\w+\+?=")
_WRAPPER_OPTION = re.compile(r"-|[\d.]+[smhd]?\Z")
_MAX_NESTING = 5

_KEYWORDS = {"if", "then", "elif", "else", "do", "while", "until", "!", "{", "coproc"}
_WRAPPERS = {
    *("time", "timeout", "nice", "ionice", "nohup", "stdbuf", "setsid", "xargs", "watch"),
    *("env", "exec", "command", "builtin", "noglob", "sudo", "doas"),
}
_SHELLS = {"sh", "bash", "zsh", "dash", "ksh"}
_READERS = {
    *("cat", "tac", "nl", "head", "tail", "less", "more", "wc", "sort", "uniq", "cut", "paste"),
    *("diff", "cmp", "od", "xxd", "hexdump", "strings", "base64", "source", ".", "cp", "mv"),
}
_READERS_AFTER_A_PATTERN = {"grep", "egrep", "fgrep", "rg", "sed", "awk", "jq"}
_WRITERS = {"tee", "touch", "rm", "rmdir", "mkdir", "mv", "truncate"}


class SimpleCommand(msgspec.Struct):
    """One program with its arguments."""

    words: list[str] = []
    """As they are written, with their quotes."""
    redirections: list[tuple[str, str]] = []

    @property
    def values(self) -> list[str]:
        """The words without quotes, and the program without its folder."""
        values = list(map(_unquote, self.words))
        return [name.rpartition("/")[2] for name in values[:1]] + values[1:]


def simple_commands(line: str, depth: int = 0) -> Iterator[SimpleCommand]:
    """Each command of the line, and each that a wrapper, a shell or `find` runs for it."""
    line = line.replace("\\\n", "")
    commands = list(_split(line))
    if _HIDES_COMMANDS.search(line):
        commands += (each for part in _ANY_SEPARATOR.split(line) for each in _split(part))
    for outer in commands:
        for command in _unwrap(outer):
            yield command
            for script in _scripts(command) if depth < _MAX_NESTING else ():
                yield from simple_commands(script, depth + 1)


@lru_cache(maxsize=8)
def named_files(line: str) -> frozenset[tuple[str, str]]:
    """`Read` or `Edit` with each path that a redirection or a well-known file command names."""
    return frozenset(_named_files(line))


def _named_files(line: str) -> Iterator[tuple[str, str]]:
    folder = ""
    for command in simple_commands(line):
        program, *arguments = command.values or [""]
        operands = [word for word in arguments if not word.startswith("-")]
        reads = operands if program in _READERS else []
        writes = operands if program in _WRITERS else operands[-1:] if program == "cp" else []
        if program in _READERS_AFTER_A_PATTERN:
            reads = operands[1:]
            if program == "sed" and any(word.startswith(("-i", "--in-")) for word in arguments):
                writes = reads
        named = [*(("Read", path) for path in reads), *(("Edit", path) for path in writes)]
        for operator, target in command.redirections:
            if "<<" not in operator and not operator.endswith("&"):
                named.append(("Edit" if ">" in operator else "Read", _unquote(target)))
        yield from ((tool, _within(folder, path)) for tool, path in named)
        if program == "cd" and operands:
            folder = _within(folder, operands[0])


def _within(folder: str, path: str) -> str:
    return f"{folder}/{path}" if folder and not path.startswith(("/", "~")) else path


def _split(line: str) -> Iterator[SimpleCommand]:
    command, operator = SimpleCommand(), ""
    for token in _TOKEN.finditer(line):
        if token["separator"]:
            yield command
            command = SimpleCommand()
        elif token["word"] and operator:
            command.redirections.append((operator, token[0]))
        elif token["word"]:
            command.words.append(token[0])
        operator = token["redirect"] or ""
    yield command


def _unwrap(command: SimpleCommand) -> Iterator[SimpleCommand]:
    """The command, and what is left of it after each assignment, keyword and wrapper."""
    yield command
    values, is_wrapped = list(map(_unquote, command.words)), False
    seen: set[str] = set()
    for index, word in enumerate(values):
        name = word.rpartition("/")[2]
        if values[index : index + 2] in (["command", "-v"], ["command", "-V"]):
            return
        if _ASSIGNMENT.match(word) or word in _KEYWORDS:
            continue
        if is_wrapped and _WRAPPER_OPTION.match(word):
            continue
        if index and name not in seen:
            yield SimpleCommand(command.words[index:])
        seen.add(name)
        # After an option it may be that option's value, as in `sudo -u name`.
        if name not in _WRAPPERS and not (is_wrapped and values[index - 1].startswith("-")):
            return
        is_wrapped = True


def _scripts(command: SimpleCommand) -> list[str]:
    program, *arguments = command.values or [""]
    if program == "eval":
        return [" ".join(arguments)]
    if program in _SHELLS:
        return [word for word in arguments if not word.startswith("-")][:2]
    if program == "find":
        return re.split(r" -exec(?:dir)? ", " ".join(command.words))[1:]
    return []


def _unquote(word: str) -> str:
    def inner(match: re.Match[str]) -> str:
        text = match[0]
        if text[0] == '"':
            return re.sub(r'\\([\\"$`])', r"\1", text[1:-1])
        return text[1:] if text[0] == "\\" else text[1:-1]

    return re.sub(_QUOTED, inner, word, flags=re.DOTALL)
