"""Splits a string into text, parameters and variables. Inserted text is never expanded again."""

import re
from collections.abc import Collection, Mapping
from itertools import groupby

import msgspec

from agentctl.core.limits import FLOW_BYTES, MB
from agentctl.core.typos import closest_match
from agentctl.flow.diagnostics import Reporter
from agentctl.flow.filter_syntax import (
    FILTER_BRACES,
    FILTER_START,
    MAX_FILTER_CHARACTERS,
    InvalidFilter,
    check_filter,
    likely_mistakes,
)
from agentctl.flow.frontmatter import ParameterDeclaration
from agentctl.flow.plan import RUN_DIR, FieldPath, Parameter, Template, Variable
from agentctl.flow.syntax import Field, Text

REFERENCE = r"(?P<var>\w[\w-]*+)(?P<path>(?:\.\w[\w-]*+|\[-?[0-9]{1,9}\])*+)"

_TOKEN = re.compile(
    r"\\(?P<escape>[\"\\nt{])"
    r"|\{\{(?P<parameter>\w[\w-]*+)(?::(?P<default>[^{}]*+))?\}\}"
    r"|\{\{\w[\w.\[\]-]*+\}\}"
    rf"|\{{{REFERENCE}\}}"
    rf"|(?P<filter>{FILTER_START})"
    r"|\$(?P<constant>\w++)(?P<hyphenated>(?:-\w++)*+)"
)
_FILTER = re.compile(FILTER_BRACES)
_PATH_PART = re.compile(r"\.([\w-]+)|\[(-?[0-9]+)\]")
_ESCAPE = re.compile(r"\\([\"\\nt{])")
_ESCAPED = {"n": "\n", "t": "\t"}
_SECRET_NAME = re.compile(
    r"(?i:(?:^|[_-])(?:key|secret|token|password))$|[a-z](?:Key|Secret|Token|Password)$"
)
# Comparing every stray brace with every variable is quadratic; a generated flow may have both.
_MAX_COMPARISONS = 2_000_000


class FlowParameter(msgspec.Struct):
    name: str
    at: int
    description: str | None
    default: str | None
    secret: bool


class ParsedTemplate(msgspec.Struct):
    """A template, and the offset of each variable that it reads."""

    template: Template
    reads: list[tuple[Variable, int]]


def parse_field_path(text: str) -> FieldPath:
    return tuple(name or int(index) for name, index in _PATH_PART.findall(text))


def unescape(raw: str) -> str:
    return _ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[1]), raw)


class TemplateParser:
    """Parses the strings of one flow, and collects the parameters that they use."""

    def __init__(
        self,
        report: Reporter,
        indent: str,
        declared: Mapping[str, ParameterDeclaration],
        given: Collection[str],
        variables: Collection[str],
    ) -> None:
        self._report = report
        self._indent = indent
        self._declared = declared
        self._given = given
        self._variables = variables
        self._constants: dict[str, Text] = {}
        self._expanding: list[str] = []
        self._expanded = 0
        self._suggestions: dict[str, str | None] = {}
        self.parameters: dict[str, FlowParameter] = {}

    def define_constants(self, constants: list[Field]) -> None:
        for constant in constants:
            if constant.name in self._constants:
                self._report.error(constant.at, f"${constant.name} is defined twice", "Keep one.")
            elif isinstance(constant.value, Text):
                self._constants[constant.name] = constant.value
        for text in self._constants.values():
            self.parse(text, variables=False)

    def parse(self, text: Text, *, variables: bool = True, shell: bool = False) -> ParsedTemplate:
        parsed = ParsedTemplate([], [])
        self._parse_into(parsed, text, variables, shell)
        parsed.template = _merge_text(parsed.template)
        return parsed

    def _parse_into(self, parsed: ParsedTemplate, text: Text, variables: bool, shell: bool) -> None:
        parts, raw, done = parsed.template, text.raw, 0
        while token := _TOKEN.search(raw, done):
            parts.append(self._dedent(raw[done : token.start()]))
            done, at = token.end(), text.at + token.start()
            if token["escape"]:
                parts.append(_ESCAPED.get(token["escape"], token["escape"]))
            elif token["parameter"]:
                parts.append(self._parameter(token, at) or self._dedent(unescape(token[0])))
            elif token["constant"]:
                self._constant(parsed, token, at, variables, shell)
            elif variables and token["var"] and (variable := self._variable(token, at, shell)):
                parts.append(variable)
                parsed.reads.append((variable, at))
            elif (
                variables and token["filter"] and (braces := self._filter_braces(token, at, shell))
            ):
                done = braces.end()
                if variable := self._filter(token[0][1:], braces[0], at):
                    parts.append(variable)
                    parsed.reads.append((variable, at))
            else:
                parts.append(token[0])
        parts.append(self._dedent(raw[done:]))

    def _dedent(self, text: str) -> str:
        return text.replace("\n" + self._indent, "\n") if self._indent else text

    def _parameter(self, token: re.Match[str], at: int) -> Parameter | None:
        name, default = token["parameter"], token["default"]
        if name == RUN_DIR:
            return Parameter(name)
        if not (name.isupper() or name in self._declared or name in self._given):
            if name in self._variables and default is None:
                message = f"{token[0]} is not a parameter, so it stays as it is"
                hint = (
                    f"For the variable write {{{name}}}; for the literal text, \\{{\\{{{name}}}}}."
                )
                self._report.warning(at, message, hint, len(token[0]))
            return None
        declared = self._declared.get(name, ParameterDeclaration())
        secret = declared.secret or bool(_SECRET_NAME.search(name))
        parameter = self.parameters.setdefault(
            name, FlowParameter(name, at, declared.description, declared.default, secret)
        )
        if default is not None:
            default = unescape(default)
            if parameter.default not in (None, default):
                message = f"the parameter {name} has two different defaults"
                self._report.error(at, message, "Keep one.", len(token[0]))
            parameter.default = default
        return Parameter(name)

    def _constant(
        self, parsed: ParsedTemplate, token: re.Match[str], at: int, variables: bool, shell: bool
    ) -> None:
        name, rest = token["constant"], token["hyphenated"]
        if name + rest in self._constants:
            name, rest = name + rest, ""
        text = self._constants.get(name)
        # In `$PATH := "$PATH:bin"`, the inner name is the shell's variable.
        if text is None or name in self._expanding:
            parsed.template.append(token[0])
            return
        self._expanded += len(text.raw) + 20
        if self._expanded > FLOW_BYTES or len(self._expanding) > 20:
            limit = f"{FLOW_BYTES // MB} MB a flow or 20 levels"
            raise self._report.fatal(at, f"the expanded constants are past the limit of {limit}")
        self._expanding.append(name)
        self._parse_into(parsed, text, variables, shell)
        self._expanding.pop()
        parsed.template.append(rest)

    def _variable(self, token: re.Match[str], at: int, shell: bool) -> Variable | None:
        name = token["var"]
        is_shell_variable = shell and token.string.endswith("$", 0, token.start())
        if name in self._variables and not is_shell_variable:
            return Variable(name, parse_field_path(token["path"]))
        if name in self._variables:
            message = f"${token[0]} is the shell's variable, not the flow's"
            hint = f"For the flow's variable write {token[0]}, without the $."
            self._report.warning(at - 1, message, hint, len(token[0]) + 1)
        elif not is_shell_variable and (suggestion := self.suggest_variable(name)):
            message = f"no step binds {name!r}, so {token[0]} stays as it is"
            hint = f"Did you mean {{{suggestion}}}? For the literal text, write \\{token[0]}."
            self._report.warning(at, message, hint, len(token[0]))
        return None

    def _filter_braces(self, token: re.Match[str], at: int, shell: bool) -> re.Match[str] | None:
        """The whole filter that `token` opens, or None if these braces are text."""
        raw, start, name = token.string, token.start(), token[0][1:]
        if shell and raw.endswith("$", 0, start):
            return None
        if name not in self._variables:
            if suggestion := self.suggest_variable(name):
                message = f"no step binds {name!r}, so these braces are text and not a filter"
                self._report.note(at, message, f"Did you mean {suggestion}?", len(token[0]))
            return None
        braces = _FILTER.match(raw, start, start + MAX_FILTER_CHARACTERS)
        if braces is None:
            message = f"this filter is not closed within {MAX_FILTER_CHARACTERS:,} characters"
            hint = "End it with }. For literal braces, write \\{."
            self._report.error(at, message, hint, len(token[0]))
            return None
        is_doubled = raw.endswith("{", 0, start) and raw.startswith("}", braces.end())
        return None if is_doubled else braces

    def _filter(self, name: str, written: str, at: int) -> Variable | None:
        rest = written[1 + len(name) : -1]
        variable = Variable(name, filter=unescape(self._dedent(rest)))
        try:
            if inserted := next(filter(self._is_inserted, _TOKEN.finditer(rest)), None):
                hint = "Write the value out, or compare it in a guard inside an `each`."
                raise InvalidFilter(f"cannot hold {inserted[0]}", hint)
            check_filter(variable)
        except InvalidFilter as error:
            self._report.error(at, f"this filter {error.message}", error.hint, len(written))
            return None
        for message, hint in likely_mistakes(variable):
            self._report.warning(at, message, hint, len(written))
        return variable

    def _is_inserted(self, token: re.Match[str]) -> bool:
        """Whether the token would stand for a value, were it outside a filter."""
        is_constant = token["constant"] in self._constants
        return is_constant or token["var"] in self._variables or bool(token["parameter"])

    def suggest_variable(self, name: str) -> str | None:
        if name not in self._suggestions:
            affordable = len(self._suggestions) * len(self._variables) < _MAX_COMPARISONS
            worthwhile = affordable and self._variables and len(name) < 100
            suggestion = closest_match(name, self._variables, 78) if worthwhile else None
            self._suggestions[name] = suggestion
        return self._suggestions[name]


def _merge_text(parts: Template) -> Template:
    merged: Template = []
    for is_text, run in groupby(filter(None, parts), lambda part: isinstance(part, str)):
        if is_text:
            merged.append("".join(map(str, run)))
        else:
            merged += run
    return merged
