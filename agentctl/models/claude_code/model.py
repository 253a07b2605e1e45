"""Runs `claude` for a step, and again for as long as its denied tools are then granted."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from agentctl.core.model import Answer, ModelError, Request, Usage
from agentctl.core.secret_variables import redacted
from agentctl.core.supervision import Leave
from agentctl.core.text import counted
from agentctl.models.claude_code import failures
from agentctl.models.claude_code.attempts import Attempt, as_turn, deed, from_turn, recap
from agentctl.models.claude_code.denials import leave_for
from agentctl.models.claude_code.events import Result, parse_event
from agentctl.models.claude_code.invocation import Invocation
from agentctl.models.claude_code.permissions import permissions
from agentctl.models.claude_code.process import LINE_BYTES, Process, running
from agentctl.models.claude_code.program import HOW_TO_INSTALL, MISSING, find_claude
from agentctl.models.claude_code.reach import Reach
from agentctl.models.claude_code.transcript import Transcript
from agentctl.models.meter import Meter


class ClaudeCode:
    def __init__(self, ref: str, env: Mapping[str, str]) -> None:
        program = find_claude(env)
        if program is None:
            raise ModelError(MISSING, HOW_TO_INSTALL, halts=True)
        self._program = program
        self._model = ref.partition(":")[2]
        self._env = env

    async def answer(self, request: Request) -> Answer:
        step = _Step(self._program, self._model, self._env, request)
        try:
            return Answer(await step.run(), step.meter.total)
        except ModelError as error:
            error.usage = step.meter.total
            raise


class _Step:
    def __init__(self, program: Path, model: str, env: Mapping[str, str], request: Request) -> None:
        self._program = program
        self._model = model
        self._env = env
        self._request = request
        self._reach = Reach(request.delegation)
        self._attempts = [from_turn(turn) for turn in request.turns]
        self._granted: list[Leave] = []
        self._refused: list[Leave] = []
        self.meter = Meter()

    async def run(self) -> str:
        max_turns = self._request.max_turns
        while not self._attempts or await self._is_granted_more(self._attempts[-1]):
            if len(self._attempts) >= max_turns:
                raise ModelError(
                    f"Claude Code was still denied tools after {counted(max_turns, 'run')}.",
                    "Grant them ahead with --allow, or raise --max-turns.",
                )
            attempt, usage = await self._attempt()
            if not attempt.denied:
                return attempt.text
            self._request.on_turn(as_turn(attempt, usage))
            self._attempts.append(attempt)
        last = self._attempts[-1]
        if not last.is_whole:
            raise ModelError(
                "Claude Code ran out of turns without the tools that were refused.",
                "Grant them with --allow, or raise --max-turns.",
                partial=last.text,
                restart=True,
            )
        return last.text

    async def _is_granted_more(self, attempt: Attempt) -> bool:
        self._granted, self._refused = [*attempt.granted], [*attempt.refused]
        for leave in attempt.denied:
            is_permitted = await self._request.supervisor.permit(leave)
            (self._granted if is_permitted else self._refused).append(leave)
        return self._granted != attempt.granted

    async def _attempt(self) -> tuple[Attempt, Usage]:
        transcript, result = await self._run_claude()
        failure = failures.failure_of(result, transcript.error_kind, self._request.max_turns)
        # A model may use up its turns on looking for a way round a denial.
        may_go_on = failure is None or result.subtype == "error_max_turns"
        denied = self._new_denials(transcript, result) if may_go_on else []
        if failure and not denied:
            failure.partial = transcript.text
            raise failure
        attempt = Attempt(
            text=transcript.text if failure else result.result,
            is_whole=failure is None,
            deeds=[deed(call) for call in transcript.calls.values()],
            denied=denied,
            granted=self._granted,
            refused=self._refused,
        )
        return attempt, result.usage

    def _new_denials(self, transcript: Transcript, result: Result) -> list[Leave]:
        leaves: dict[tuple[str, str], Leave] = {}
        for denial in result.permission_denials:
            call = transcript.calls.get(denial.tool_use_id)
            if leave := leave_for(denial, call.result.text if call else "", self._reach):
                leaves[leave.tool, leave.subject] = leave
        for leave in self._granted:
            if (leave.tool, leave.subject) in leaves:
                what = failures.detail(f"{leave.tool} {leave.subject}")
                raise ModelError(
                    f"Claude Code denies this by a rule of its own, although it is granted: {what}",
                    "Do it in a Bash step, or use another model.",
                    partial=transcript.text,
                )
        refused = {(leave.tool, leave.subject) for leave in self._refused}
        return [leave for key, leave in leaves.items() if key not in refused]

    async def _run_claude(self) -> tuple[Transcript, Result]:
        request, prompt = self._request, self._request.prompt
        if self._attempts:
            prompt += f"\n\n---\n\n{recap(self._attempts, self._granted, self._refused)}"
        async with request.gate.admit(None) as ticket:
            invocation = Invocation(
                request=request,
                prompt=prompt,
                model=self._model,
                tools=list(self._reach.tools),
                permissions=permissions(self._reach, request.delegation.rules(), self._granted),
                granted_commands=[leave.subject for leave in self._granted if leave.tool == "Bash"],
                dollars=ticket.dollars,
            )
            transcript = Transcript(request, ticket)
            with tempfile.TemporaryDirectory(prefix="agentctl-claude-") as folder:
                try:
                    arguments, stdin, env = invocation.write(Path(folder), self._env)
                except UnicodeEncodeError:
                    ticket.settle(Usage(cost=0.0))
                    raise ModelError(
                        "The prompt is not valid Unicode.", "Give the step its input as UTF-8."
                    ) from None
                command = [str(self._program), *arguments]
                async with running(command, stdin, request.delegation.root, env) as process:
                    failure = await self._follow(process, transcript)
            if transcript.result is None:
                assert failure is not None
                failure.partial = transcript.text
                self.meter.add(Usage())
                raise failure
            ticket.settle(transcript.result.usage)
            self.meter.add(transcript.result.usage)
            return transcript, transcript.result

    async def _follow(self, process: Process, transcript: Transcript) -> ModelError | None:
        """Reads the output to its end. Gives the reason if there was no result in it."""
        while True:
            line = b""
            try:
                line = await process.stdout.readline()
                if not line:
                    break
                event = parse_event(self._readable(line)) if line.strip() else None
            except ValueError:
                return failures.garbage(self._readable(line) or f"over {LINE_BYTES:,} bytes a line")
            transcript.add(event)
        status = await process.wait()
        return None if transcript.result else failures.crash(status, self._readable(process.stderr))

    def _readable(self, output: bytes) -> str:
        return redacted(output.decode(errors="replace"), self._env)
