"""`check` of the five-step flow, beside `pflow --validate-only`."""

from functools import partial

from benchmarks.five_steps import Runner, runners
from benchmarks.harness import Row, medians, require

ROUNDS = 11
EXIT_CODE_OF_A_FAULT = {"agentctl": 0, "pflow": 1}  # a warning, an error


def rejects_invalid_flow(runner: Runner) -> None:
    """Requires `check` to find a typo, since one that passed everything would be quick too.

    This also warms its caches.
    """
    path = runner.folder / runner.file
    valid = path.read_text()
    path.write_text(valid.replace("{plan", "{plam"))
    done = runner.call(*runner.to_check, requests=0, code=EXIT_CODE_OF_A_FAULT[runner.name])
    require("plam" in done.out + done.err, f"{runner.name} missed a misspelt variable")
    path.write_text(valid)


def cpu_to_check(runner: Runner) -> float:
    return runner.call(*runner.to_check, requests=0).cpu


def rows() -> list[Row]:
    with runners() as both:
        for runner in both:
            rejects_invalid_flow(runner)
        ours, theirs = medians(*(partial(cpu_to_check, runner) for runner in both), rounds=ROUNDS)
    work = "`check` of that flow"
    return [Row(work=work, ours=ours, theirs=theirs, unit="s", against="pflow", limit=0.05)]
