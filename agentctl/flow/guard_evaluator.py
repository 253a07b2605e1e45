"""Evaluates guards at run time. Verdicts and conditions in prose go to the Host's judge."""

import asyncio
import operator
import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation

import msgspec

from agentctl.flow import plan, prompts
from agentctl.flow.condition_parser import atoms
from agentctl.flow.host import ConfirmationRequest, Halted, Host, JudgeRequest
from agentctl.flow.lane import FilterFailed, Lane, MissingValue
from agentctl.flow.results import NOT_RUN, Result, as_text, describe_value, parse_json

_FALSE = {"", "false", "no", "none", "null", "0"}
_SINGLE_WORD = re.compile(r"""[*_`"'“‘]*+([^\W_]++)[*_`"'”’.!]*+""")
# `a[].b[?c]` gives a list for each `a`, so `[[], []]` when nothing matches.
_EMPTY_LISTS = re.compile(r"[\[\], ]+")
_ORDERING_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class _Decision(msgspec.Struct):
    """One evaluation of a choice. Its guards share answers, so `x` and `!x` cannot both hold."""

    key: str
    lane: Lane
    line: int
    judged: dict[str, bool] = {}


class GuardEvaluator:
    def __init__(self, host: Host, budget: int) -> None:
        self._host = host
        self._budget = budget
        self._verdict_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def choose(self, node: plan.Choice, key: str, lane: Lane) -> list[int]:
        """The indexes of the branches to run."""
        if node.route is not None:
            return [await self._route(node, key, lane)]
        decision = _Decision(key, lane, node.line)
        taken: list[int] = []
        for index, branch in enumerate(node.branches):
            if await self._all_hold(branch.guards, decision, otherwise=not taken):
                taken.append(index)
        return taken

    async def test(self, node: plan.Test, key: str, lane: Lane) -> None:
        await self._all_hold([node.guard], _Decision(key, lane, node.line), otherwise=False)

    async def _all_hold(
        self, guards: list[plan.Guard], decision: _Decision, otherwise: bool
    ) -> bool:
        holds = True
        for guard in guards:
            if holds:
                condition = guard.condition
                holds = await self._holds(condition, decision) if condition else otherwise
            if guard.var:
                decision.lane.variables[guard.var] = Result.from_text(guard.var, as_text(holds))
        return holds

    async def _holds(self, condition: plan.Condition, decision: _Decision) -> bool:
        lane = decision.lane
        match condition:
            case plan.Not():
                return not await self._holds(condition.operand, decision)
            case plan.Combined():
                decisive = condition.quantity == "any"
                for operand in condition.operands:
                    if await self._holds(operand, decision) == decisive:
                        return decisive
                return not decisive
            case plan.Passed():
                return await self._outcome_is(condition, lane)
            case plan.Approved():
                return lane.last_action == ("approve" if condition.wanted else "reject")
            case plan.Judged():
                return await self._judge_condition(condition, decision)
            case plan.Truthy([plan.Variable() as variable]) if variable.filter:
                text = _operand(condition.value, decision)
                return _is_true(text) and not _EMPTY_LISTS.fullmatch(text)
            case plan.Truthy():
                return _is_true(_operand(condition.value, decision))
            case plan.Compare():
                return _compare(condition, decision)

    async def _outcome_is(self, test: plan.Passed, lane: Lane) -> bool:
        leaves = [leaf for result in _tested_by(test, lane) for leaf in result.leaves()]
        if not leaves:
            return False
        decisive = test.quantity == "any"
        # Check known outcomes first, which may save the model call for a verdict.
        for leaf in sorted(leaves, key=_needs_verdict):
            passed = await self.passed(leaf)
            if passed is False:
                lane.failures.judged_failed.add(leaf)
            if (passed is test.wanted) == decisive:
                return decisive
        return not decisive

    async def passed(self, result: Result) -> bool | None:
        """Whether a step passed, asking the judge if needed. None if a person skipped it."""
        if not _needs_verdict(result):
            return None if result.outcome.status == "skipped" else result.outcome.status == "passed"
        async with self._verdict_locks[result.key]:
            if result.verdict is None:
                question = JudgeRequest(
                    key=f"{result.key}+verdict",
                    label=f"Did step {result.key} ({result.label}) pass?",
                    prompt=prompts.verdict_prompt(result, self._budget),
                    options=prompts.VERDICTS,
                    evidence=result.text,
                    model=result.model,
                    about=result,
                )
                result.verdict = await self._ask_judge(question) == 0
                result.verdict_keys = (question.key, f"{question.key}+confirm")
        return result.verdict

    async def _judge_condition(self, condition: plan.Judged, decision: _Decision) -> bool:
        lane = decision.lane
        words = _render(condition.words, decision)
        if words not in decision.judged:
            named = [lane.variables[name] for name in condition.variables if name in lane.variables]
            # Text typed at a checkpoint is not a subject, but the condition is about it.
            latest = [result for result in (lane.history or [()])[-1] if not result.key]
            evidence = list(dict.fromkeys([*named, *lane.subject, *latest]))
            question = JudgeRequest(
                key=f"{decision.key}+if{len(decision.judged) + 1}",
                label=f"Does this hold: {plan.format_template(condition.words)}?",
                prompt=prompts.condition_prompt(words, evidence, self._budget),
                options=prompts.YES_OR_NO,
                evidence=evidence[-1].text if evidence else "",
                name=f"if {plan.format_template(condition.words)}",
            )
            decision.judged[words] = await self._ask_judge(question) == 0
        return decision.judged[words]

    async def _route(self, node: plan.Choice, key: str, lane: Lane) -> int:
        decision = _Decision(key, lane, node.line)
        arms = [
            " and ".join(
                _render(guard.condition.words, decision)
                if isinstance(guard.condition, plan.Judged)
                else "none of the others"
                for guard in branch.guards
            )
            for branch in node.branches
        ]
        subject = _render(node.route or [], decision)
        listed = "; ".join(f"{number}. {arm}" for number, arm in enumerate(arms, 1))
        question = JudgeRequest(
            key=f"{key}+route",
            label=f"Which fits best? {listed}",
            prompt=prompts.route_prompt(subject, arms, self._budget),
            evidence=subject,
            options=tuple(str(number) for number in range(1, len(arms) + 1)),
            name=f"route {plan.format_template(node.route or [])}",
        )
        chosen = await self._ask_judge(question)
        for index, branch in enumerate(node.branches):
            for name in filter(None, (guard.var for guard in branch.guards)):
                lane.variables[name] = Result.from_text(name, as_text(index == chosen))
        return chosen

    async def _ask_judge(self, question: JudgeRequest) -> int:
        judgement = await self._host.judge(question)
        if judgement.choice is not None and judgement.trusted:
            return judgement.choice
        if judgement.choice is None:
            reason = f"The model's answer was unclear: {textwrap.shorten(judgement.reason, 300)}"
        else:
            verdict = question.options[judgement.choice]
            reason = f"The demo model says {verdict}, but its verdicts need a person's word."
        request = ConfirmationRequest(
            key=f"{question.key}+confirm",
            question=f"{question.label}\n{reason}",
            options=question.options,
            evidence=question.evidence,
        )
        reply = await self._host.ask(request)
        return question.options.index(reply.text)


def results_tested(guards: Sequence[plan.Guard], lane: Lane) -> list[Result]:
    """The results whose outcome these guards test."""
    tests = (atom for guard in guards if guard.condition for atom in atoms(guard.condition))
    by_name = {test.var: test for test in tests if isinstance(test, plan.Passed)}
    return [result for test in by_name.values() for result in _tested_by(test, lane)]


def _tested_by(test: plan.Passed, lane: Lane) -> Sequence[Result]:
    if test.var is None:
        return lane.subject
    return [lane.variables[test.var]] if test.var in lane.variables else []


def _needs_verdict(result: Result) -> bool:
    return result.agent is not None and result.outcome.status == "passed"


def _render(template: plan.Template, decision: _Decision, absent: str | None = None) -> str:
    """Render a template. `absent` replaces a missing variable or JSON field."""
    try:
        return decision.lane.render(template, NOT_RUN if absent is None else absent)
    except MissingValue as error:
        source = error.source
        is_absent = source and (source.is_json or source.failed)
        if absent is not None and is_absent and not isinstance(error, FilterFailed):
            return absent
        message = f"the guard on line {decision.line} cannot be decided: {error}"
        raise Halted(message, [source.key] if source else []) from None


def _operand(operand: plan.Operand, decision: _Decision) -> str:
    if isinstance(operand, plan.Attempts):
        return str(decision.lane.current_pass(operand.loop))
    return _render(operand, decision, "")


def _is_true(text: str) -> bool:
    return _normalise(text) not in _FALSE and parse_json(text) not in ([], {})


def _normalise(text: str) -> str:
    """Casefold, and strip the emphasis, quotes and full stop that models put around one word."""
    text = text.strip().casefold()
    word = _SINGLE_WORD.fullmatch(text)
    return "0" if _number(text) == 0 else word[1] if word else text


def _number(text: str) -> Decimal | None:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def _compare(test: plan.Compare, decision: _Decision) -> bool:
    left, right = _operand(test.left, decision), _operand(test.right, decision)
    if test.operator == "contains":
        data = parse_json(left)
        return right in (map(as_text, data) if isinstance(data, list) else left)
    a, b = _number(left), _number(right)
    if test.operator in ("==", "!="):
        if a is not None and b is not None and not test.quoted:
            equal = a == b
        elif right in ("true", "false", "null"):
            equal = _normalise(left) == right
        else:
            equal = left.strip() == right.strip()
        return equal == (test.operator == "==")
    if a is None or b is None:
        text, side = (left, test.left) if a is None else (right, test.right)
        parts = side if isinstance(side, list) else []
        read = (decision.lane.variables.get(p.name) for p in parts if isinstance(p, plan.Variable))
        raise Halted(
            f"the guard on line {decision.line} compares numbers with {test.operator}, "
            f"but got {describe_value(text)}",
            [result.key for result in read if result],
        )
    return bool(_ORDERING_OPERATORS[test.operator](a, b))
