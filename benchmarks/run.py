"""The five-step flow on a loopback model, as a whole process, beside pflow and a bare script."""

from dataclasses import replace
from functools import partial

from benchmarks.five_steps import MERGED, Runner, runners
from benchmarks.harness import Row, medians, peer_python, require
from benchmarks.steps import PROGRAMS

ROUNDS = 21


def cpu_to_run(runner: Runner) -> float:
    done = runner.call(*runner.to_run, requests=5)
    require(done.out.strip() == MERGED, f"{runner.name} printed {done.out!r}")
    return done.cpu


def rows() -> list[Row]:
    with runners() as (agentctl, pflow):
        script = (peer_python("openai"), PROGRAMS / "bare_five_steps.py")
        sides = (agentctl, pflow, replace(pflow, name="bare `openai`", program=script, to_run=()))
        for runner in sides:
            cpu_to_run(runner)  # The first run compiles bytecode and fills caches.
        ours, *others = medians(*(partial(cpu_to_run, runner) for runner in sides), rounds=ROUNDS)
    work = "five-step flow, whole process"
    return [
        Row(work=work, ours=ours, theirs=theirs, unit="s", against=side.name, limit=limit)
        for side, theirs, limit in zip(sides[1:], others, (0.35, 1.7), strict=True)
    ]
