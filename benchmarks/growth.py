"""What ten times the steps, lanes, agents or history cost in CPU, memory and disk.

Every figure is of a whole `agentctl` process, with a Model that answers at once, so that no
library's time per request hides ours. Memory is the peak, and disk is all of `.agentctl/`.
Prompts are 1 to 50 words long.

- steps: a chain with context. lanes: one group, all at once. agents: a library of agent files, and
  a chain that calls each once. The cost of the same flow at size 1, which is start-up, is
  subtracted from both sizes. The sizes take turns, and each is the median of 3.
- prune: `prune --dry-run` over agents from one template, each with its own subject, and every
  tenth a reworded copy. Start-up is subtracted. Duplicates by meaning are not looked for.
- history: a real run of five steps is copied until the journal has 2,000 runs, or 20,000.
  `runs --json` lists them all; its cost with one run is subtracted. Of `run`, `resume`, `ps`,
  `runs --limit 20`, `stats` and `list`, the one that grew most is reported. These hardly grow, so
  nothing is subtracted from them: the rest would be noise.

Each run must report all its answers, and `stats` all the calls in its history.
"""

import json
import sqlite3
import statistics
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import Measurement, Row, measure, medians, require, run_interleaved, scratch
from benchmarks.steps import NO_OP_ENV, PROGRAMS

LIMIT, ROUNDS = 12, 3
AGENT = "---\ndescription: Answers questions of kind {}\ntools: []\n---\n" + "Be brief.\n" * 100
RUNS, STEPS_PER_RUN = 2000, 5


class Cost(NamedTuple):
    cpu: float
    memory: float
    disk: float


LABELS = (("CPU", "s"), ("memory", "MB"), ("disk", "MB"))


def agentctl(folder: Path, *arguments: str, code: int = 0) -> Measurement:
    command = (sys.executable, PROGRAMS / "no_op_model.py", *arguments)
    return measure(command, folder, NO_OP_ENV, code=code)


def megabytes_stored(folder: Path) -> float:
    return sum(path.stat().st_size for path in (folder / ".agentctl").rglob("*")) / 1e6


def write_flow(folder: Path, steps: int, *, operator: str = "->", agents: int = 1) -> None:
    (folder / "agents").mkdir()
    for number in range(agents):
        (folder / f"agents/agent-{number}.md").write_text(AGENT.format(number))
    # Rows of one length can tip from 4 to 3 a page as step numbers gain a digit, so these vary.
    calls = (f'agent-{n % agents}:"{"go " * (n % 50)}on"' for n in range(steps))
    (folder / "main.flow").write_text(f" {operator}\n".join(calls))


def require_answers(done: Measurement, steps: int) -> Measurement:
    answers = [step["output"] for step in json.loads(done.out)["steps"]].count("done")
    require(answers == steps, f"{answers} answers, of {steps}")
    return done


def cost_of_run(write: Callable[[Path, int], None], size: int) -> Cost:
    with scratch() as folder:
        write(folder, size)
        done = agentctl(folder, "run", "main.flow", "--json", "--max-parallel", str(size))
        return Cost(require_answers(done, size).cpu, done.megabytes, megabytes_stored(folder))


def growth_of_run(name: str, write: Callable[[Path, int], None], size: int) -> list[Row]:
    sides = (partial(cost_of_run, write, count) for count in (1, size, 10 * size))
    base, few, many = map(median, run_interleaved(*sides, rounds=ROUNDS))
    return beyond_start_up(f"{10 * size:,} {name}", f"{size:,} {name}", base, few, many)


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def beyond_start_up(work: str, against: str, base: Cost, few: Cost, many: Cost) -> list[Row]:
    return [
        row(f"{work}: {what}", more - start, less - start, unit, against)
        for (what, unit), start, less, more in zip(LABELS, base, few, many, strict=True)
    ]


def row(work: str, ours: float, theirs: float, unit: str, against: str) -> Row:
    require(theirs > 0, f"{work}: the smaller size is lost in the noise of start-up")
    return Row(work=work, ours=ours, theirs=theirs, unit=unit, against=against, limit=LIMIT)


def copy_run(journal: Path, times: int) -> None:
    """Copies the only run, with its Plan, events and calls. Triggers update the aggregates."""
    changed = {"number": "NULL", "run": "copy", "id": "printf('%08x', copy)"}
    with closing(sqlite3.connect(journal)) as database, database:
        database.execute("CREATE TEMP TABLE copies (copy)")
        database.executemany("INSERT INTO copies VALUES (?)", zip(range(2, times + 1)))
        for table in ("runs", "plans", "events", "calls"):
            columns = [name for _, name, *_ in database.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(changed.get(name, name) for name in columns)
            database.execute(f"INSERT INTO {table} SELECT {values} FROM copies CROSS JOIN {table}")


def over_history(runs: int) -> tuple[Cost, dict[str, Measurement]]:
    """The cost of listing every run, and the commands that should hardly notice a history."""
    with scratch() as folder:
        write_flow(folder, STEPS_PER_RUN)
        (folder / "pauses.flow").write_text('agent-0:"go" -> @review -> agent-0:"go"')
        agentctl(folder, "run", "main.flow")
        copy_run(folder / ".agentctl/journal.db", runs)
        listings = [agentctl(folder, "runs", "--json") for _ in range(ROUNDS)]
        require(len(json.loads(listings[0].out)) == runs, f"`runs` does not list {runs} runs")
        listing = median([Cost(d.cpu, d.megabytes, megabytes_stored(folder)) for d in listings])

        done = {
            "run": require_answers(agentctl(folder, "run", "main.flow", "--json"), STEPS_PER_RUN)
        }
        agentctl(folder, "run", "pauses.flow", code=3)
        done |= {c: agentctl(folder, *c.split()) for c in ("ps", "runs --limit 20", "list")}
        done["resume"] = require_answers(agentctl(folder, "resume", "--yes", "--json"), 2)
        done["stats"] = agentctl(folder, "stats", "--json")
        calls = (runs + 1) * STEPS_PER_RUN + 2
        require(f'"calls": {calls},' in done["stats"].out, f"`stats` does not show {calls} calls")
        return listing, done


def growth_of_history() -> list[Row]:
    listings, (_, few, many) = zip(*map(over_history, (1, RUNS, 10 * RUNS)), strict=True)
    work, against = f"{10 * RUNS:,} past runs", f"{RUNS:,} runs"
    slowed = max(few, key=lambda name: many[name].cpu / few[name].cpu)
    grew = max(few, key=lambda name: many[name].megabytes / few[name].megabytes)
    more, less = many[grew].megabytes, few[grew].megabytes
    return [
        *beyond_start_up(f"{work}, all listed", against, *listings),
        row(f"{work}, `{slowed}`: CPU", many[slowed].cpu, few[slowed].cpu, "s", against),
        row(f"{work}, `{grew}`: memory", more, less, "MB", against),
    ]


def cpu_of_prune(size: int) -> float:
    with scratch() as folder:
        (folder / "agents").mkdir()
        for number in range(size):
            subject, ending = (number - 1, "Thanks.") if number % 10 == 9 else (number, "")
            text = f"{AGENT.format(subject)}You know about topic {subject}. {ending}"
            (folder / f"agents/agent-{number}.md").write_text(text)
        done = agentctl(folder, "prune", "--dry-run")
        found = done.out.count("alike in text")
        require(found == size // 10, f"{found} duplicates, of {size // 10}")
        return done.cpu


def growth_of_prune() -> Row:
    sides = (partial(cpu_of_prune, size) for size in (2, 1000, 10_000))
    start, few, many = medians(*sides, rounds=ROUNDS)
    return row(
        "10,000 similar agents, `prune`: CPU", many - start, few - start, "s", "1,000 agents"
    )


def rows() -> list[Row]:
    return [
        *growth_of_run("steps", write_flow, 1000),
        *growth_of_run("lanes", lambda folder, n: write_flow(folder, n, operator="||"), 700),
        *growth_of_run("agents", lambda folder, n: write_flow(folder, n, agents=n), 300),
        growth_of_prune(),
        *growth_of_history(),
    ]
