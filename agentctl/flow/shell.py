"""Keeps values as data in a `Bash` step.

A value never enters the command's text. It is put in a shell variable, and the command gets
a reference to that variable, quoted to suit the place where it stands.
"""

import re
import shlex
from collections.abc import Sequence

from agentctl.flow.plan import Template

_HOLE = "\0"
_REFERENCES = {
    '"': "${%s}",
    "((": "${%s}",
    "'": "'\"${%s}\"'",
    "$'": "'\"${%s}\"$'",
}
_BARE_REFERENCE = '"${%s}"'

_HEREDOC = r"(?<!<)<<(?P<dash>-?)[ \t]*(?P<quote>['\"\\]?)(?P<word>[\w.-]+)['\"]?"
_BARE = re.compile(
    rf"\0|\\[^\0]|\\(?=\0)|\$'|\$?\(\(|\$?\(|[)'\"`\n]|(?<![^\s;&|(])#[^\n]*|{_HEREDOC}", re.DOTALL
)
_TOKENS = {
    '"': re.compile(r"\0|\\[^\0]|\\(?=\0)|\$\(\(|\$\(|[\"`]", re.DOTALL),
    "'": re.compile(r"\0|'"),
    "$'": re.compile(r"\0|\\[^\0]|'", re.DOTALL),
    "((": re.compile(r"\0|\)\)|\$\(|\("),
    "arithmetic(": re.compile(r"\0|[()]"),
    "heredoc": re.compile(r"\0|\\[^\0]|\\(?=\0)|\$\(\(|\$\(|`", re.DOTALL),
}
_CLOSERS = {'"': '"', "'": "'", "$'": "'", "`": "`", "((": "))", "(": ")", "arithmetic(": ")"}

# Bash evaluates `a[$(command)]` wherever it does arithmetic, however the text got there.
_ARITHMETIC = re.compile(
    r"\(\(|\$\[|\s-(?:eq|ne|lt|le|gt|ge)\s|(?:\[|test|printf|!)\s+-v\s|\b(?:let|declare|typeset|local)\s"
    r"|\$\{[#!]?\w+(?:\[|:[^-=?+])|\]\+?=|\$\{!"
)
_SUBSCRIPT = re.compile(r"\w\[")
_EVALUATES = re.compile(
    r"\beval\s[^\n;|&]{0,200}\0|\b(?:ba|z|da)?sh\s+-\w*c\s+[\"']?[^\"'\n]{0,200}\0"
)


def evaluates_values(command: Template) -> bool:
    """Whether the author hands a value to another shell, which will read it as code."""
    return bool(_EVALUATES.search(_with_holes(command)))


def script_for(command: Template) -> str:
    text = _with_holes(command)
    return _Quoter().rewrite(text, "top") if _HOLE in text else text


def bind(script: str, values: Sequence[str]) -> str:
    """The whole script. Raises ValueError for a value that cannot be kept as data."""
    for value in values:
        if _HOLE in value:
            raise ValueError("a value holds a NUL byte, which a shell cannot take")
        subscript = _SUBSCRIPT.search(value)
        rest = value[subscript.end() :] if subscript else ""
        if ("$(" in rest or "`" in rest) and _ARITHMETIC.search(script):
            raise ValueError(
                "a value looks like name[$(...)], which this command's arithmetic could run; "
                "do the arithmetic in a step that does not read this value"
            )
    assignments = (f"{_variable(n)}={shlex.quote(value)}; " for n, value in enumerate(values, 1))
    return "".join(assignments) + script


def _with_holes(command: Template) -> str:
    return "".join(part if isinstance(part, str) else _HOLE for part in command)


def _variable(number: int) -> str:
    return f"__agentctl_{number}"


class _Quoter:
    """Follows the shell's quoting. A misreading can garble a value, but never run it."""

    def __init__(self) -> None:
        self._holes = 0

    def rewrite(self, text: str, outermost: str) -> str:
        out: list[str] = []
        stack = [outermost]
        heredocs: list[tuple[re.Match[str], int]] = []
        at = 0
        while token := _TOKENS.get(stack[-1], _BARE).search(text, at):
            out += (text[at : token.start()], self._token(token[0], stack))
            at = token.end()
            if token[0].startswith("<<"):
                heredocs.append((token, len(out) - 1))
            elif token[0] == "\n":
                for opening, index in heredocs:
                    at = self._heredoc(text, at, opening, out, index)
                heredocs.clear()
        return "".join(out) + text[at:]

    def _token(self, token: str, stack: list[str]) -> str:
        state = stack[-1]
        if token == _HOLE:
            self._holes += 1
            quoted = '"' if state in ("heredoc", "arithmetic(") else state
            return _REFERENCES.get(quoted, _BARE_REFERENCE) % _variable(self._holes)
        if token == "\\":
            return "\\\\"
        if token.startswith("#"):
            self._holes += token.count(_HOLE)
            return token.replace(_HOLE, "")
        if token == _CLOSERS.get(state):
            stack.pop()
        elif token == "(" and state in ("((", "arithmetic("):
            stack.append("arithmetic(")
        elif token in ("$(", "$((", "$'", "(", "((", '"', "'", "`"):
            stack.append(token if token == "$'" else token.lstrip("$"))
        return token

    def _heredoc(
        self, text: str, at: int, opening: re.Match[str], out: list[str], index: int
    ) -> int:
        tabs = r"\t*" if opening["dash"] else ""
        closing = re.compile(rf"^{tabs}{re.escape(opening['word'])}$\n?", re.MULTILINE)
        found = closing.search(text, at)
        end, after = found.span() if found else (len(text), len(text))
        body = text[at:end]
        if _HOLE in body:
            if opening["quote"]:
                # A quoted here-document expands nothing: unquote it, and escape its own text.
                out[index] = f"<<{opening['dash']}{opening['word']}"
                body = re.sub(r"[\\$`]", r"\\\g<0>", body)
            body = self.rewrite(body, "heredoc")
        out += (body, text[end:after])
        return after
