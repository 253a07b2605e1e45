"""Parses a guard's condition into an exact test, or else into text for a model to judge."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import msgspec

from agentctl.core.typos import closest_match
from agentctl.flow import plan
from agentctl.flow.diagnostics import ParseError, Reporter
from agentctl.flow.filter_syntax import FILTER_BRACES, FILTER_START
from agentctl.flow.plan import Condition, Operand, Quantifier, Variable
from agentctl.flow.scanner import QUOTED
from agentctl.flow.syntax import Text
from agentctl.flow.templates import REFERENCE, TemplateParser, parse_field_path

_SEPARATORS: tuple[tuple[Quantifier, str], ...] = (
    ("any", r"\|\||(?<=[\s)])(?:OR|or)(?=[\s(])"),
    ("all", r"&&|(?<=[\s)])(?:AND|and)(?=[\s(])"),
)
_COMPARISON = r"===?|!==?|<=|>=|<|>|(?<![!<>=])="
_NEGATION = re.compile(r"!\s*|(?:NOT|not)(?:\s+|(?=\())")
_REFERENCE = re.compile(REFERENCE)
_CONTAINS = re.compile(rf"({FILTER_BRACES}|\S+?)\.(?:contains|includes)\((.*)\)", re.DOTALL)
_IS_QUOTED = re.compile(QUOTED, re.DOTALL)
_PLACEHOLDER = re.compile(r"\{\{[^{}]*\}\}|\{[^{}]*\}|\$[\w-]+|" + FILTER_BRACES)
_LITERAL = re.compile(r"-?[\w.-]+")
_WORD = re.compile(r"\w[\w-]*")
_OUTCOME_IN_WORDS = re.compile(
    r"\{?(\w[\w-]*+)\}?\s+(?:(?:has|have|is)\s+)?(passed|success|failed)"
)
_MAX_CHARACTERS = 2000
_MAX_DEPTH = 20

_OUTCOMES: dict[str, tuple[bool, Quantifier]] = {
    "passed": (True, "all"),
    "success": (True, "all"),
    "failed": (False, "any"),
    **{
        f"{quantity} {word}": (word != "failed", quantity)
        for quantity in ("all", "any")
        for word in ("passed", "success", "failed")
    },
}


class ConditionScope(msgspec.Struct):
    """The names that a condition may refer to at its position in the flow."""

    variables: Collection[str]
    checkpoint_variables: Collection[str]
    """The variables that checkpoints bind."""
    after_checkpoint: bool
    loop: int | None
    is_complete_flow: bool
    """False for a fragment, whose steps and variables may be defined elsewhere."""


def atoms(condition: Condition) -> list[Condition]:
    """The individual tests in a condition, without `not`, `and` and `or`."""
    match condition:
        case plan.Not():
            return atoms(condition.operand)
        case plan.Combined():
            return [atom for operand in condition.operands for atom in atoms(operand)]
        case _:
            return [condition]


def needs_judge(guards: Iterable[plan.Guard]) -> bool:
    """Whether any of the guards has a condition that a model must judge."""
    tests = (atom for guard in guards if guard.condition for atom in atoms(guard.condition))
    return any(isinstance(test, plan.Judged) for test in tests)


def variables_read(condition: Condition) -> list[Variable]:
    operands: list[Operand] = []
    for atom in atoms(condition):
        match atom:
            case plan.Truthy():
                operands.append(atom.value)
            case plan.Compare():
                operands += (atom.left, atom.right)
            case plan.Judged():
                operands.append(atom.words)
            case plan.Passed(var=str(name)):
                operands.append([Variable(name)])
    templates = (operand for operand in operands if isinstance(operand, list))
    return [part for template in templates for part in template if isinstance(part, Variable)]


class ConditionParser:
    def __init__(self, report: Reporter, templates: TemplateParser, scope: ConditionScope) -> None:
        self._report = report
        self._templates = templates
        self._scope = scope

    def parse(self, text: Text) -> Condition:
        if len(text.raw) > _MAX_CHARACTERS:
            message = f"a condition is limited to {_MAX_CHARACTERS:,} characters"
            hint = "Let a step work it out, and test that step's variable."
            raise ParseError(text.at, message, hint)
        condition = self._condition(text, 0)
        for atom in atoms(condition):
            if isinstance(atom, plan.Judged):
                self._warn_if_exact_test_intended(text, plan.format_template(atom.words))
        return condition

    def parse_judged(self, text: Text) -> plan.Judged:
        if _IS_QUOTED.fullmatch(text.raw):
            text = Text(text.at + 1, text.raw[1:-1])
        named = [word for word in _WORD.findall(text.raw) if word in self._scope.variables]
        return plan.Judged(self._templates.parse(text).template, list(dict.fromkeys(named)))

    def _condition(self, text: Text, depth: int) -> Condition:
        if depth > _MAX_DEPTH:
            raise ParseError(text.at, f"a condition is limited to {_MAX_DEPTH} levels of nesting")
        if not text.raw:
            hint = "Complete or remove it."
            raise ParseError(text.at, "a part of this condition is missing", hint)
        for quantifier, separator in _SEPARATORS:
            pieces, separators = _split(text, separator)
            if separators:
                operands = [self._condition(piece, depth + 1) for piece in pieces]
                combined = plan.Combined(quantifier, operands)
                return self._unless_prose(combined, text, any(map(str.islower, separators)))
        if negation := _NEGATION.match(text.raw):
            rest = _slice(text, negation.end(), len(text.raw))
            negated = plan.Not(self._condition(rest, depth + 1))
            return self._unless_prose(negated, text, negation[0].islower())
        if _is_bracketed(text.raw):
            return self._condition(_slice(text, 1, len(text.raw) - 1), depth + 1)
        return self._keyword(text.raw) or self._value_test(text) or self.parse_judged(text)

    def _unless_prose(self, condition: Condition, text: Text, lower_case: bool) -> Condition:
        """`and`, `or` and `not` in lower case are operators only between exact tests."""
        judged = any(isinstance(atom, plan.Judged) for atom in atoms(condition))
        return self.parse_judged(text) if lower_case and judged else condition

    def _keyword(self, raw: str) -> Condition | None:
        words = " ".join(raw.lower().split())
        if words in _OUTCOMES:
            return plan.Passed(*_OUTCOMES[words])
        if words in ("approved", "rejected") and self._scope.after_checkpoint:
            return plan.Approved(words == "approved")
        name, _, test = raw.partition(".")
        if name in self._scope.variables and test in ("passed", "success", "failed"):
            return plan.Passed(*_OUTCOMES[test], name)
        if name in self._scope.checkpoint_variables and test in ("approved", "rejected"):
            return plan.Passed(test == "approved", "all", name)
        return None

    def _value_test(self, text: Text) -> Condition | None:
        pieces, separators = _split(text, _COMPARISON)
        operator: Any
        if len(separators) == 1:
            operator = {"=": "==", "===": "==", "!==": "!="}.get(separators[0], separators[0])
        elif contains := _CONTAINS.fullmatch(text.raw):
            pieces, operator = [_slice(text, *contains.span(n)) for n in (1, 2)], "contains"
        else:
            value = self._reference(text)
            return None if value is None else plan.Truthy(value)
        left, right = pieces
        if self._reference(left) is None and self._reference(right) is None:
            return None
        operands = [self._reference(side) or self._literal(side) for side in pieces]
        if operands[0] is None or operands[1] is None:
            return None
        quoted = any(_IS_QUOTED.fullmatch(side.raw) for side in pieces)
        return plan.Compare(operands[0], operator, operands[1], quoted)

    def _reference(self, text: Text) -> Operand | None:
        if _PLACEHOLDER.fullmatch(text.raw):
            template = self._templates.parse(text).template
            return None if template == [text.raw] else template
        match = _REFERENCE.fullmatch(text.raw)
        if match and match["var"] in self._scope.variables:
            return [Variable(match["var"], parse_field_path(match["path"]))]
        if text.raw != "attempts":
            return None
        if self._scope.loop is None:
            hint = "A loop is a @label that a later branch jumps back to."
            raise ParseError(text.at, "`attempts` is used outside a loop", hint, len(text.raw))
        return plan.Attempts(self._scope.loop)

    def _literal(self, text: Text) -> Operand | None:
        if _IS_QUOTED.fullmatch(text.raw):
            return self._templates.parse(Text(text.at + 1, text.raw[1:-1])).template
        return [text.raw] if _LITERAL.fullmatch(text.raw) else None

    def _warn_if_exact_test_intended(self, text: Text, words: str) -> None:
        """Warn of a typo in a name, which would otherwise turn the test into a model's question."""
        if words.lower() in ("approved", "rejected") and not _IS_QUOTED.match(text.raw):
            if self._scope.is_complete_flow:
                cause = "no checkpoint stops right before this guard"
                message = f"{cause}, so a model will judge {words!r}"
                hint = 'Put @name:"question" before it, or put the word in quotes.'
                self._report.warning(text.at, message, hint, len(text.raw))
            return
        outcome = _OUTCOME_IN_WORDS.fullmatch(words)
        is_quoted = any(words in quoted for quoted in _IS_QUOTED.findall(text.raw))
        if outcome and outcome[1] in self._scope.variables and not is_quoted:
            self._report.warning(
                text.at,
                f"a model will judge {words!r}, and a failure of that step still ends the run",
                f"For the step's outcome write {outcome[1]}.{outcome[2]}; "
                "for a model's view, put the words in quotes.",
                len(text.raw),
            )
        is_bare_filter = re.match(FILTER_START, "{" + words) and not is_quoted
        if is_bare_filter and _WORD.findall(words)[0] in self._scope.variables:
            message = "a filter needs braces, so a model will judge these words"
            self._report.note(text.at, message, f"Write (if {{{text.raw}}}).", len(text.raw))
        match = _REFERENCE.match(words)
        if not match or match["var"] in self._scope.variables or _IS_QUOTED.match(text.raw):
            return
        name, rest = match["var"], words[match.end() :].lstrip()
        suggestion = None
        if not rest or rest[0] in "(=!<>":
            keywords = {*_OUTCOMES, "approved", "rejected"} - {name}
            suggestion = self._templates.suggest_variable(name) or closest_match(name, keywords, 80)
        looks_exact = rest.startswith(("(", "=", "!=", "<", ">")) or (match["path"] and not rest)
        if suggestion or looks_exact:
            message = f"no step binds {name!r}, so a model will judge these words"
            fix = "Bind it, or put the words in quotes."
            hint = f"Did you mean {suggestion}?" if suggestion else fix
            self._report.warning(text.at, message, hint, len(text.raw))


def _slice(text: Text, start: int, end: int) -> Text:
    piece = text.raw[start:end]
    return Text(text.at + start + len(piece) - len(piece.lstrip()), piece.strip())


def _split(text: Text, separator: str) -> tuple[list[Text], list[str]]:
    """Split outside quotes and brackets. Returns the pieces and the separators."""
    pieces, separators, depth, start = [], [], 0, 0
    pattern = rf"{QUOTED}|\{{\{{[^{{}}]*\}}\}}|{FILTER_BRACES}|[()]|(?P<separator>{separator})"
    for token in re.finditer(pattern, text.raw, re.DOTALL):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if token["separator"] and depth == 0:
            pieces.append(_slice(text, start, token.start()))
            separators.append(token[0])
            start = token.end()
    return [*pieces, _slice(text, start, len(text.raw))], separators


def _is_bracketed(raw: str) -> bool:
    depth = 0
    for token in re.finditer(rf"{QUOTED}|[()]", raw, re.DOTALL) if raw.startswith("(") else ():
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            return token.end() == len(raw)
    return False
