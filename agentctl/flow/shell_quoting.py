"""Tracks bash's quoting, to replace each placeholder with a correctly quoted variable reference.

A mistake here can garble a value, but never run it: the script holds only the variable's name.
"""

import re

import msgspec

PLACEHOLDER = "\0"

_HEREDOC_END = "__agentctl_end"
_MAX_HEREDOC_DEPTH = 10

_ESCAPES = r"\0|\\[^\0]|\$\$|[\\$](?=\0)"
_EXPANSIONS = rf"{_ESCAPES}|\$\(\(|\$[({{\[]|`"
_HEREDOC = (
    r"(?<!<)<<(?P<dash>-?)[ \t]*+"
    r"""(?:(?P<quote>['"])(?P<quoted>[^'"\n\0]*+)(?P=quote)|(?P<escape>\\?)(?P<word>[\w.-]++))"""
)
_KEYWORD = r"(?<![^\s;&|(`])(?:case(?=\s[^\n;]{1,200}?\sin\s)|esac\b)"
_COMMANDS = rf"""{_EXPANSIONS}|\$'|\(\(|[()'"\n]|{_KEYWORD}|{_HEREDOC}"""
_COMMENT = r"(?<![^\s;&|(])#"


class _QuoteContext(msgspec.Struct, frozen=True):
    """A quoting context: its significant tokens, what closes it, and how to quote a reference."""

    tokens: str
    """A regular expression. It is compiled on use, since most flows need few of them or none."""
    closer: str | None
    reference: str = '"${%s}"'
    is_quoted: bool = False
    is_arithmetic: bool = False


def _arithmetic(closer: str, tokens: str) -> _QuoteContext:
    return _QuoteContext(f"{_EXPANSIONS}|{tokens}", closer, "${%s}", True, True)


_SCRIPT = _QuoteContext(rf"{_COMMANDS}|{_COMMENT}[^\n]*", None)
_HEREDOC_BODY = _QuoteContext(_EXPANSIONS, None, "${%s}", is_quoted=True)
_QUOTED_BRACES = _QuoteContext(rf'{_EXPANSIONS}|["}}]', "}", is_quoted=True)
_ARITHMETIC_GROUP = _arithmetic(")", "[()]")
_OPENED_BY = {
    "(": _QuoteContext(_SCRIPT.tokens, ")"),
    "$(": _QuoteContext(_SCRIPT.tokens, ")"),
    # A pattern's `)` closes nothing.
    "case": _QuoteContext(_SCRIPT.tokens, "esac"),
    "`": _QuoteContext(rf"{_COMMANDS}|{_COMMENT}[^\n`]*", "`"),
    "${": _QuoteContext(rf"""{_EXPANSIONS}|\$'|["'}}]""", "}"),
    '"': _QuoteContext(rf'{_EXPANSIONS}|"', '"', "${%s}", is_quoted=True),
    "'": _QuoteContext(r"\0|'", "'", "'\"${%s}\"'"),
    "$'": _QuoteContext(r"\0|\\[^\0]|\\(?=\0)|'", "'", "'\"${%s}\"$'"),
    "((": _arithmetic("))", r"\)\)|\("),
    "$((": _arithmetic("))", r"\)\)|\("),
    "$[": _arithmetic("]", r"\]"),
}


def variable_name(index: int) -> str:
    return f"__agentctl_{index + 1}"


def replace_placeholders(script: str) -> tuple[str, list[int]]:
    """The rewritten script, and the indexes of the placeholders that are in arithmetic."""
    rewriter = _Rewriter()
    return rewriter.rewrite(script, _SCRIPT, 0), rewriter.in_arithmetic


class _Rewriter:
    def __init__(self) -> None:
        self._placeholders = 0
        self.in_arithmetic: list[int] = []

    def rewrite(self, text: str, outermost: _QuoteContext, level: int) -> str:
        out: list[str] = []
        contexts = [outermost]
        heredocs: list[tuple[re.Match[str], int]] = []
        at = 0
        while token := re.compile(contexts[-1].tokens, re.DOTALL).search(text, at):
            out += (text[at : token.start()], self._token(token[0], contexts))
            at = token.end()
            if token[0].startswith("<<") and level < _MAX_HEREDOC_DEPTH:
                heredocs.append((token, len(out) - 1))
            elif token[0] == "\n":
                for opening, index in heredocs:
                    out[index], body, at = self._heredoc(opening, at, level)
                    out.append(body)
                heredocs.clear()
        return "".join(out) + text[at:]

    def _token(self, token: str, contexts: list[_QuoteContext]) -> str:
        context = contexts[-1]
        if token == PLACEHOLDER:
            if context.is_arithmetic:
                self.in_arithmetic.append(self._placeholders)
            self._placeholders += 1
            return context.reference % variable_name(self._placeholders - 1)
        if token in ("\\", "$"):
            # It comes right before a value, and must not affect the reference.
            return "\\" + token
        if token.startswith("#"):
            self._placeholders += token.count(PLACEHOLDER)
            return token.replace(PLACEHOLDER, "")
        if token == context.closer:
            contexts.pop()
        elif token == "(" and context.is_arithmetic:
            contexts.append(_ARITHMETIC_GROUP)
        elif token == "${" and context.is_quoted:
            contexts.append(_QUOTED_BRACES)
        elif token in _OPENED_BY:
            contexts.append(_OPENED_BY[token])
        return token

    def _heredoc(self, opening: re.Match[str], at: int, level: int) -> tuple[str, str, int]:
        """Rewrite a here-document. Returns its opening, its body and the offset after it."""
        text, word = opening.string, opening["word"] or opening["quoted"]
        end = after = at
        while after < len(text):
            end, after = after, text.find("\n", after) + 1 or len(text)
            line = text[end:after].removesuffix("\n")
            if word == (line.lstrip("\t") if opening["dash"] else line):
                break
            end = after
        body = text[at:end]
        if PLACEHOLDER not in body:
            return opening[0], text[at:after], after
        if not (opening["quote"] or opening["escape"]):
            return opening[0], self.rewrite(body, _HEREDOC_BODY, level + 1) + text[end:after], after
        # A quoted here-document expands nothing: unquote it, and escape its own text.
        body = self.rewrite(re.sub(r"[\\$`]", r"\\\g<0>", body), _HEREDOC_BODY, level + 1)
        closing = f"{_HEREDOC_END}\n" if end < after else ""
        return f"<<{opening['dash']}{_HEREDOC_END}", body + closing, after
