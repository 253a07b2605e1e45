"""The five-step flow on a loopback model, as a whole process, beside pflow."""

from functools import partial

from benchmarks.five_steps import MERGED, Runner, runners
from benchmarks.harness import Row, medians, require

ROUNDS = 5


def cpu_to_run(runner: Runner) -> float:
    done = runner.call(*runner.to_run, requests=5)
    require(done.out.strip() == MERGED, f"{runner.name} printed {done.out!r}")
    return done.cpu


def rows() -> list[Row]:
    with runners() as both:
        for runner in both:
            cpu_to_run(runner)  # The first run compiles bytecode and fills caches.
        ours, theirs = medians(*(partial(cpu_to_run, runner) for runner in both), rounds=ROUNDS)
    work = "five-step flow, whole process"
    return [Row(work=work, ours=ours, theirs=theirs, unit="s", against="pflow", limit=0.5)]
