"""Schemas in flows: what `check` finds, and how answers are validated and repaired."""

import asyncio
import json

import pytest

from agentctl.core.errors import InvalidInput
from agentctl.core.schema import parse_schema
from agentctl.flow.interpreter import Interpreter
from tests.flow.helpers import ScriptedHost, compile_plan, compile_source, run
from tests.support.schemas import FINDINGS, HIGH, INVALID

DEFINE = f'$r := {{prompt: "Review.", schema: {json.dumps(FINDINGS)}}}\n'
REVIEW = DEFINE + '$r:"go":r'


def errors(text):
    found = compile_source(text).diagnostics
    return [f"{d.message}. {d.hint}" for d in found if d.severity == "error"]


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ('(if r.findings[0].severity == "hihg")~> a', "never 'hihg'. Did you mean 'high'?"),
        ('(if "High" != r.findings[0].severity)~> a', "never 'High'. Did you mean 'high'?"),
        ('(if r.sumary == "x")~> a', "r has no field 'sumary'. Did you mean 'summary'?"),
        ('-> a:"{r.findings.severity}"', "It is a list: write r.findings[0].severity"),
        ('-> each({r.findings}):f => [a:"{f.severty}"]', "Did you mean 'severity'?"),
        ('-> each({r.findings}):f => [b (if f.severity == "hi")~> a]', "never 'hi'"),
        ("(if {r.findings[?severity=='hihg']})~> a", "never 'hihg'. Did you mean 'high'?"),
        ('-> a:"{r.findings[].level}"', "r.findings[] has no field 'level'"),
        (
            """-> [$r || $r]:all -> a:"{all[].findings[] | [?severity!='lwo']}" """,
            "all[].findings[].severity is never 'lwo'",
        ),
        ("-> each({r}):f => [a]", "r is not a list"),
        ('-> each("x"):x => [$r]:all -> a:"{all[0].nope}"', "all[0] has no field 'nope'"),
    ],
)
def test_check_holds_reads_against_the_schema(rest, expected):
    [error] = errors(f"{REVIEW} {rest}")
    assert expected in error


@pytest.mark.parametrize(
    "rest",
    [
        '(if r.findings[0].severity == "high" and r.findings.length > 0)~> a',
        "(if {r.findings[?severity=='high']})~> a",
        """-> [$r || b]:all -> a:"{all[].findings[] | [?severity=='other']}" """,
        '(if r.summary == "anything")~> a',
        '(if r.findings[0].severity contains "hi")~> a',
        '-> each({r.findings}):f => [a:"{f.severity}"]',
        '(if failed)~> a:"":r -> b:"{r.other}"',
        '-> a:"":r -> b:"{r.other}"',
    ],
)
def test_check_passes_what_can_hold(rest):
    assert errors(f"{REVIEW} {rest}") == []


def test_a_schema_may_be_written_with_fewer_quotes():
    flow = """$r := {prompt: "x", schema: {type: object, additionalProperties: false,
        properties: {n: {$ref: "#/$defs/n"}}, $defs: {n: {enum: [1, "2"]}}}} $r"""
    assert json.loads(compile_plan(flow).agents[0].options.schema) == {
        "type": "object",
        "additionalProperties": False,
        "properties": {"n": {"$ref": "#/$defs/n"}},
        "$defs": {"n": {"enum": [1, "2"]}},
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"type": "object",}', "line 1, column"),
        ('{"name": "string"}', "no `type`"),
        ('{"type": "text"}', "at $.type"),
        ('{"type": "string", "pattern": "("}', "at $.pattern"),
        ('{"$ref": "other.json"}', "names no part"),
        ('{"$ref": "#/$defs/absent"}', "names no part"),
        ('{"$ref": "#/enum/first", "enum": [1]}', "names no part"),
        ('{"$ref": "#/enum/0/a", "enum": [1]}', "names no part"),
        ('{"$ref": "#"}', "leads to itself"),
        pytest.param("[" * 100_000, "too deeply", id="deep"),
        pytest.param(json.dumps({"const": "x" * 100_000}), "past the limit", id="long"),
    ],
)
def test_a_bad_schema_is_refused_with_its_cause(text, cause):
    with pytest.raises(InvalidInput) as raised:
        parse_schema(text)
    assert cause in raised.value.message


def test_the_variable_is_the_bare_json():
    host = run(REVIEW, {"$r": f"Here it is:\n```json\n{HIGH}\n```"})
    assert (host.trace, host.outcome.variables["r"]) == ("$r", HIGH)


def test_an_invalid_answer_is_repaired_once():
    host = run(REVIEW, {"$r": [INVALID, HIGH]})
    assert "at $.findings[0].severity, 'Critical' is not one of" in host.prompts["$r"]
    assert host.outcome.variables["r"] == HIGH
    host = run(REVIEW, {"$r": [INVALID, "no idea"]})
    assert (host.trace, host.outcome.status) == ("$r $r", "failed")
    assert "is not JSON, asked twice" in host.outcome.error


def test_the_agent_that_auto_chooses_keeps_its_schema():
    class Host(ScriptedHost):
        async def choose_agent(self, request):
            return compile_plan(REVIEW).agents[0]

    host = Host({"auto": [INVALID, HIGH]})
    outcome = asyncio.run(Interpreter(compile_plan('auto:"go":r'), {}, host).run())
    assert outcome.variables["r"] == HIGH
