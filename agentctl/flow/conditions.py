"""Reads a guard's condition: exact where the flow's names allow it, else words for a model."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from agentctl.flow import plan
from agentctl.flow.diagnostics import Problem, Reporter
from agentctl.flow.plan import Condition, Operand, Quantity, Variable
from agentctl.flow.scanner import STRING
from agentctl.flow.slips import meant_name
from agentctl.flow.syntax import Text
from agentctl.flow.templates import REFERENCE, Templates, field_path

_QUOTED = rf"{STRING}|(?<!\w)'[^'\n]*+'"
_SEPARATORS: tuple[tuple[Quantity, str], ...] = (
    ("any", r"\|\||(?<=[\s)])(?:OR|or)(?=[\s(])"),
    ("all", r"&&|(?<=[\s)])(?:AND|and)(?=[\s(])"),
)
_COMPARISON = r"===?|!==?|<=|>=|<|>|(?<![!<>=])="
_NEGATION = re.compile(r"!\s*|(?:NOT|not)(?:\s+|(?=\())")
_REFERENCE = re.compile(REFERENCE)
_CONTAINS = re.compile(r"(\S+?)\.(?:contains|includes)\((.*)\)", re.DOTALL)
_IS_QUOTED = re.compile(_QUOTED, re.DOTALL)
_INSERTED = re.compile(r"\{\{[^{}]*\}\}|\{[^{}]*\}|\$[\w-]+")
_LITERAL = re.compile(r"-?[\w.-]+")
_WORD = re.compile(r"\w[\w-]*")
_OUTCOME_IN_WORDS = re.compile(
    r"\{?(\w[\w-]*+)\}?\s+(?:(?:has|have|is)\s+)?(passed|success|failed)"
)
_MOST_CHARACTERS = 2000
_MOST_LEVELS = 20

_OUTCOMES: dict[str, tuple[bool, Quantity]] = {
    "passed": (True, "all"),
    "success": (True, "all"),
    "failed": (False, "any"),
    **{
        f"{quantity} {word}": (word != "failed", quantity)
        for quantity in ("all", "any")
        for word in ("passed", "success", "failed")
    },
}


@dataclass
class Surroundings:
    """What a condition may refer to where it stands."""

    variables: Collection[str]
    answers: Collection[str]
    """The variables that checkpoints bind."""
    after_checkpoint: bool
    loop: int | None
    is_whole: bool
    """False for a fragment, whose steps and variables may stand elsewhere."""


def atoms(condition: Condition) -> list[Condition]:
    match condition:
        case plan.Not():
            return atoms(condition.operand)
        case plan.Combined():
            return [atom for operand in condition.operands for atom in atoms(operand)]
        case _:
            return [condition]


def any_judged(guards: Iterable[plan.Guard]) -> bool:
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


class ConditionReader:
    def __init__(self, report: Reporter, templates: Templates, around: Surroundings) -> None:
        self._report = report
        self._templates = templates
        self._around = around

    def read(self, text: Text) -> Condition:
        if len(text.raw) > _MOST_CHARACTERS:
            message = f"a condition is limited to {_MOST_CHARACTERS:,} characters"
            raise Problem(
                text.at, message, "Let a step work it out, and test that step's variable."
            )
        condition = self._condition(text, 0)
        for atom in atoms(condition):
            if isinstance(atom, plan.Judged):
                self._warn_if_meant_exactly(text, plan.spell(atom.words))
        return condition

    def words(self, text: Text) -> plan.Judged:
        if _IS_QUOTED.fullmatch(text.raw):
            text = Text(text.at + 1, text.raw[1:-1])
        named = [word for word in _WORD.findall(text.raw) if word in self._around.variables]
        return plan.Judged(self._templates.read(text).template, list(dict.fromkeys(named)))

    def _condition(self, text: Text, depth: int) -> Condition:
        if depth > _MOST_LEVELS:
            raise Problem(text.at, f"a condition is limited to {_MOST_LEVELS} levels of nesting")
        if not text.raw:
            raise Problem(text.at, "a part of this condition is missing", "Complete or remove it.")
        for quantity, separator in _SEPARATORS:
            pieces, between = _split(text, separator)
            if between:
                operands = [self._condition(piece, depth + 1) for piece in pieces]
                combined = plan.Combined(quantity, operands)
                return self._unless_prose(combined, text, any(map(str.islower, between)))
        if negation := _NEGATION.match(text.raw):
            rest = _slice(text, negation.end(), len(text.raw))
            negated = plan.Not(self._condition(rest, depth + 1))
            return self._unless_prose(negated, text, negation[0].islower())
        if _is_bracketed(text.raw):
            return self._condition(_slice(text, 1, len(text.raw) - 1), depth + 1)
        return self._keyword(text.raw) or self._test_of_value(text) or self.words(text)

    def _unless_prose(self, condition: Condition, text: Text, lower_case: bool) -> Condition:
        """`and`, `or` and `not` in lower case are operators only between exact tests."""
        judged = any(isinstance(atom, plan.Judged) for atom in atoms(condition))
        return self.words(text) if lower_case and judged else condition

    def _keyword(self, raw: str) -> Condition | None:
        words = " ".join(raw.lower().split())
        if words in _OUTCOMES:
            return plan.Passed(*_OUTCOMES[words])
        if words in ("approved", "rejected") and self._around.after_checkpoint:
            return plan.Approved(words == "approved")
        name, _, test = raw.partition(".")
        if name in self._around.variables and test in ("passed", "success", "failed"):
            return plan.Passed(*_OUTCOMES[test], name)
        if name in self._around.answers and test in ("approved", "rejected"):
            return plan.Passed(test == "approved", "all", name)
        return None

    def _test_of_value(self, text: Text) -> Condition | None:
        pieces, between = _split(text, _COMPARISON)
        operator: Any
        if len(between) == 1:
            operator = {"=": "==", "===": "==", "!==": "!="}.get(between[0], between[0])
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
        if _INSERTED.fullmatch(text.raw):
            template = self._templates.read(text).template
            return None if template == [text.raw] else template
        found = _REFERENCE.fullmatch(text.raw)
        if found and found["var"] in self._around.variables:
            return [Variable(found["var"], field_path(found["path"]))]
        if text.raw != "attempts":
            return None
        if self._around.loop is None:
            hint = "A loop is a @label that a later branch jumps back to."
            raise Problem(text.at, "`attempts` stands in no loop", hint, len(text.raw))
        return plan.Attempts(self._around.loop)

    def _literal(self, text: Text) -> Operand | None:
        if _IS_QUOTED.fullmatch(text.raw):
            return self._templates.read(Text(text.at + 1, text.raw[1:-1])).template
        return [text.raw] if _LITERAL.fullmatch(text.raw) else None

    def _warn_if_meant_exactly(self, text: Text, words: str) -> None:
        """A slip in a variable's name would otherwise turn into a question for a model."""
        if words.lower() in ("approved", "rejected") and not _IS_QUOTED.match(text.raw):
            if self._around.is_whole:
                self._report.warning(
                    text.at,
                    f"no checkpoint stops right before this guard, so a model will judge {words!r}",
                    'Put @name:"question" before it, or put the word in quotes.',
                    len(text.raw),
                )
            return
        outcome = _OUTCOME_IN_WORDS.fullmatch(words)
        is_quoted = any(words in quoted for quoted in _IS_QUOTED.findall(text.raw))
        if outcome and outcome[1] in self._around.variables and not is_quoted:
            self._report.warning(
                text.at,
                f"a model will judge {words!r}, and a failure of that step still ends the run",
                f"For the step's outcome write {outcome[1]}.{outcome[2]}; "
                "for a model's view, put the words in quotes.",
                len(text.raw),
            )
        found = _REFERENCE.match(words)
        if not found or found["var"] in self._around.variables or _IS_QUOTED.match(text.raw):
            return
        rest = words[found.end() :].lstrip()
        known = [*_OUTCOMES, "approved", "rejected"]
        near = None
        if not rest or rest[0] in "(=!<>":
            near = self._templates.near_variable(found["var"]) or _near(found["var"], known)
        if near or (found["path"] and not rest) or rest.startswith(("(", "=", "!=", "<", ">")):
            self._report.warning(
                text.at,
                f"no step binds {found['var']!r}, so a model will judge these words",
                f"Did you mean {near}?" if near else "Bind it, or put the words in quotes.",
                len(text.raw),
            )


def _near(word: str, known: list[str]) -> str | None:
    return meant_name(word, [name for name in known if name != word], 80)


def _slice(text: Text, start: int, end: int) -> Text:
    piece = text.raw[start:end]
    return Text(text.at + start + len(piece) - len(piece.lstrip()), piece.strip())


def _split(text: Text, separator: str) -> tuple[list[Text], list[str]]:
    """Split outside quotes and brackets; also gives the separators."""
    pieces, between, depth, start = [], [], 0, 0
    pattern = rf"{_QUOTED}|\{{\{{[^{{}}]*\}}\}}|[()]|(?P<separator>{separator})"
    for token in re.finditer(pattern, text.raw, re.DOTALL):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if token["separator"] and depth == 0:
            pieces.append(_slice(text, start, token.start()))
            between.append(token[0])
            start = token.end()
    return [*pieces, _slice(text, start, len(text.raw))], between


def _is_bracketed(raw: str) -> bool:
    depth = 0
    for token in re.finditer(rf"{_QUOTED}|[()]", raw, re.DOTALL) if raw.startswith("(") else ():
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            return token.end() == len(raw)
    return False
