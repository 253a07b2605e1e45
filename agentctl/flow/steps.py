"""Runs one agent step or one `Bash` step: builds the request and checks the answer."""

from msgspec.structs import replace

from agentctl.core.events import Outcome, StepRevised
from agentctl.core.text import DEFAULT_PROMPT
from agentctl.core.tool_names import READ_TOOLS
from agentctl.flow import plan, prompts, sessions, shell
from agentctl.flow.host import REPAIR_SUFFIX, AgentCall, AgentSelectionRequest, CommandCall, Host
from agentctl.flow.lane import Lane, MissingValue
from agentctl.flow.results import Result
from agentctl.flow.schema_answers import bare_json, schema_problem

COMMAND_LABEL = "Bash"


async def call_agent(node: plan.CallAgent, flow: plan.Plan, lane: Lane, host: Host) -> Result:
    key = lane.next_key(node)
    agent = flow.agents[node.agent]
    result = Result(key, node.id, node.label, Outcome("failed"), node.var, agent.id)
    try:
        result.task = prompt = lane.render(node.prompt) or DEFAULT_PROMPT
    except MissingValue as error:
        return _revise_outcome(result, Outcome("failed", error=str(error)), host)
    if node.is_auto:
        request = AgentSelectionRequest(
            key=key, task=prompt, model=node.model, fallback=agent, model_picks=node.model_picks
        )
        agent = await host.choose_agent(request)
    result.agent = agent.id
    result.model = model = node.model or agent.model
    if node.context and not lane.reads_variable(node.prompt):
        budget = flow.context_characters
        history = sessions.context_for(node, lane)
        prompt = prompts.with_context(prompt, history, lane.history_truncated, budget)
    schema = node.schema or agent.options.schema
    call = AgentCall(
        key=key,
        label=node.label,
        var=node.var,
        agent=agent,
        prompt=prompts.with_format(prompt, node, schema),
        schema=schema,
        attachments=node.attachments,
        model=model,
        timeout=node.timeout,
        retries=node.retries,
        guarded=lane.guarded,
        queue=node.queue,
        worktree=lane.tree.worktree,
    )
    if lane.tree.snapshot and (agent.tools is None or set(agent.tools) - set(READ_TOOLS)):
        lane.tree.worked_in_place = True
    result.outcome = await sessions.call_in_session(call, node, lane, host)
    if result.outcome.status != "passed":
        return result
    if not result.text.strip():
        return _revise_outcome(result, Outcome("failed", error="the answer is empty"), host)
    if problem := _format_problem(result, node, schema):
        wanted = prompts.json_request(node, schema)
        prompt = prompts.repair_prompt(result.task, result.text, problem, wanted)
        repair = replace(call, key=key + REPAIR_SUFFIX, prompt=prompt, purpose="repair")
        outcome = await sessions.call_in_session(repair, node, lane, host)
        repaired = replace(result, outcome=outcome)
        if outcome.status == "passed" and (problem := _format_problem(repaired, node, schema)):
            outcome = Outcome("failed", outcome.output, f"the answer {problem}, asked twice")
        return _revise_outcome(result, _with_bare_json(outcome, schema), host)
    return replace(result, outcome=_with_bare_json(result.outcome, schema))


def _with_bare_json(outcome: Outcome, schema: str) -> Outcome:
    is_valid = schema and outcome.status == "passed"
    return Outcome("passed", bare_json(outcome.output)) if is_valid else outcome


def _format_problem(answer: Result, node: plan.CallAgent, schema: str) -> str | None:
    """Why later steps could not read the answer, or None if they can."""
    if schema:
        return schema_problem(answer.text, schema)
    if missing := answer.missing_fields(node.fields):
        return f"lacks the JSON fields {prompts.format_fields(missing)}"
    if node.filtered and not answer.is_json:
        return "is not JSON"
    if node.listed and not node.fields and not answer.is_list:
        return "is not a JSON array"
    return None


async def run_command(node: plan.RunCommand, lane: Lane, host: Host) -> Result:
    key = lane.next_key(node)
    result = Result(key, node.id, COMMAND_LABEL, Outcome("failed"), node.var)
    references = [part for part in node.command if not isinstance(part, str)]
    try:
        script = shell.bind_values(node, [lane.render_part(part, None) for part in references])
    except (MissingValue, ValueError) as error:
        return _revise_outcome(result, Outcome("failed", error=str(error)), host)
    command = CommandCall(
        key=key,
        label=COMMAND_LABEL,
        var=node.var,
        script=script,
        shown=lane.render(node.command),
        timeout=node.timeout,
        retries=node.retries,
        guarded=lane.guarded,
        queue=node.queue,
        worktree=lane.tree.worktree,
    )
    lane.tree.worked_in_place |= bool(lane.tree.snapshot)
    result.outcome = await host.run_command(command)
    return result


def _revise_outcome(result: Result, outcome: Outcome, host: Host) -> Result:
    host.note(StepRevised(result.key, result.label, outcome))
    return replace(result, outcome=outcome)
