"""What ten times the work costs in CPU and disk, feature by feature.

As in `growth.py`, every figure is of a whole `agentctl` process, less that of the same work at size
1, which is start-up. The sizes take turns, and each is the median of 3. Work that
needs the tool loop, or an answer of its own, calls a scripted model on loopback; the rest has the
Model that answers at once. Each function below says what it measures, and checks that it was done.

A request holds its whole conversation, so what is sent grows with the square of its length until
the context is full. Sessions and turns therefore run in a small context, which fills early.

"""

import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from benchmarks.growth import (
    AGENT,
    ROUNDS,
    Cost,
    agentctl,
    median,
    megabytes_stored,
    require_answers,
    row,
    write_flow,
)
from benchmarks.harness import (
    AGENTCTL,
    Measurement,
    Row,
    measure,
    require,
    run_interleaved,
    scratch,
)
from benchmarks.worktrees import make_repository
from tests.support.model_server import ModelServer, ReceivedRequest, Reply

Costs = dict[str, Cost]
"""By the command that was measured."""

RUN = ("run", "main.flow", "--json")
SMALL_CONTEXT = '[context_windows]\n"openai:scripted" = 4000\n'
# One word, since the model streams word by word, and reading that would hide the rest.
PARAGRAPH = "This-part-of-the-work-is-done,-and-the-next-one-can-begin." * 10


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def agent(tools: str = "") -> str:
    return f"---\ndescription: Works\ntools: [{tools}]\n---\nBe brief.\n"


def chain(steps: Iterable[str]) -> str:
    return " ->\n".join(steps)


def cost(done: Measurement, folder: Path) -> Cost:
    return Cost(done.cpu, done.megabytes, megabytes_stored(folder))


def output(done: Measurement) -> str:
    return json.loads(done.out)["output"]


def run_scripted(
    folder: Path, respond: Callable[[ReceivedRequest], Reply | str], *flags: str
) -> tuple[Measurement, list[ReceivedRequest]]:
    with ModelServer(respond) as server:
        env = server.env() | {"AGENTCTL_MODEL": "openai:scripted"}
        return measure((*AGENTCTL, *RUN, *flags), folder, env, home=folder.parent), server.requests


def counted(seen: ReceivedRequest, **reply) -> Reply:
    """A reply with a likely count of its request's tokens, which compaction goes by."""
    return Reply(input_tokens=len(json.dumps(seen.body)) // 4, **reply)


def is_compacted(seen: ReceivedRequest) -> bool:
    return "<summary>" in seen.prompt


def session(folder: Path, size: int) -> Costs:
    """A chain of steps in one conversation."""
    flow = chain(f'a(session=s):"Do part {n}."' for n in range(size))
    write(folder, {"agents/a.md": agent(), "agentctl.toml": SMALL_CONTEXT, "main.flow": flow})
    done, requests = run_scripted(folder, lambda seen: counted(seen, text=PARAGRAPH))
    require(len(json.loads(done.out)["steps"]) == size, "not every step ran")
    if size > 1:
        require(f"part {size - 2}." in str(requests[-1].body), "the last step lacks the one before")
        require(is_compacted(requests[-1]), "the conversation was not compacted")
    return {"run": cost(done, folder)}


def filters(folder: Path, size: int) -> Costs:
    """Five filters over one JSON list, each of which keeps a fifth of it."""
    counts = (f'Bash:"echo {{list[?kind == `{kind}`].n | length(@)}}"' for kind in range(5))
    elements = json.dumps([{"n": n, "kind": n % 5} for n in range(size)])
    write(
        folder, {"list.json": elements, "main.flow": chain(['Bash:"cat list.json":list', *counts])}
    )
    done = agentctl(folder, *RUN)
    kept = sum(int(step["output"]) for step in json.loads(done.out)["steps"][1:])
    require(kept == size, f"the filters kept {kept} elements, of {size}")
    return {"run": cost(done, folder)}


def schemas(folder: Path, size: int) -> Costs:
    """A chain of steps with a schema, each of which reads a field of the answer before it."""
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    prompts = ["0", *(f"{{v{n}.n}}" for n in range(size - 1))]
    flow = chain(f'a(schema="n.json"):"{text} + 1":v{n}' for n, text in enumerate(prompts))
    write(folder, {"agents/a.md": agent(), "n.json": json.dumps(schema), "main.flow": flow})
    done, _ = run_scripted(folder, lambda seen: f'{{"n": {int(seen.prompt.split()[0]) + 1}}}')
    require(json.loads(output(done)) == {"n": size}, "the steps did not count up")
    return {"run": cost(done, folder)}


def skipping(folder: Path, size: int) -> Costs:
    """`each(on_error=continue)`, where every other element lacks the field that its step reads."""
    elements = json.dumps([{} if n % 2 else {"name": f"n{n}"} for n in range(size)])
    flow = 'Bash:"cat list.json":list -> each({list}, on_error=continue):e => [a:"Do {e.name}"]'
    write(folder, {"agents/a.md": agent(), "list.json": elements, "main.flow": flow})
    done = agentctl(folder, *RUN)
    require(json.loads(output(done)) == ["done"] * (size - size // 2), "wrong elements were kept")
    return {"run": cost(done, folder)}


def children(folder: Path, size: int) -> Costs:
    """One step that calls the Agent tool for every child, in one turn."""
    calls = [("Agent", {"subagent_type": "child", "prompt": f"part {n}"}) for n in range(size)]

    def respond(seen: ReceivedRequest) -> Reply | str:
        return Reply(tool_calls=calls) if seen.tools and not seen.tool_results else "done"

    write(
        folder, {"agents/a.md": agent("Agent"), "agents/child.md": agent(), "main.flow": 'a:"go"'}
    )
    done, requests = run_scripted(folder, respond)
    require(requests[-1].tool_results == ["done"] * size, "not every child answered")
    return {"run": cost(done, folder)}


def turns(folder: Path, size: int) -> Costs:
    """One step that reads a file in every turn."""
    numbers = iter(range(size))

    def respond(seen: ReceivedRequest) -> Reply:
        if seen.tools and (number := next(numbers, None)) is not None:
            call = ("Read", {"file_path": f"parts/{number}.txt"})
            return counted(seen, text=PARAGRAPH[:200], tool_calls=[call])
        return counted(seen, text="done" if seen.tools else PARAGRAPH)

    write(folder, {f"parts/{n}.txt": f"Part {n}. {PARAGRAPH}" for n in range(size)})
    write(folder, {"agents/a.md": agent("Read"), "agentctl.toml": SMALL_CONTEXT, "main.flow": "a"})
    done, requests = run_scripted(folder, respond, "--max-turns", str(size + 5))
    require(f"Part {size - 1}." in requests[-1].tool_results[-1], "the last file was not read")
    require(size == 1 or is_compacted(requests[-1]), "the turns were not compacted")
    return {"run": cost(done, folder)}


def skills(folder: Path, size: int) -> Costs:
    """One step that loads the last of a project's skills, none of which is cached."""
    text = "---\ndescription: Does the job of kind {0}\n---\nThe rules of job {0}.\n" + PARAGRAPH
    write(folder, {f".claude/skills/job-{n}/SKILL.md": text.format(n) for n in range(size)})
    write(folder, {"agents/a.md": agent("Skill"), "main.flow": 'a:"Do a job"'})
    load = Reply(tool_calls=[("Skill", {"skill": f"job-{size - 1}"})])
    done, _ = run_scripted(folder, lambda seen: "".join(seen.tool_results) or load)
    require(f"The rules of job {size - 1}." in output(done), "the skill was not loaded")
    return {"run": cost(done, folder)}


def edits(folder: Path, size: int) -> Costs:
    """One step that writes files in a repository, in one turn; then its diff, and its undo."""
    make_repository(folder, folders=1)
    write(folder, {"agents/a.md": agent("Write"), "main.flow": 'a:"go"'})
    calls = [
        ("Write", {"file_path": f"new/{n}.txt", "content": f"part {n}\n"}) for n in range(size)
    ]
    reply = Reply(tool_calls=calls)
    done, _ = run_scripted(
        folder, lambda s: "done" if s.tool_results else reply, "--allow", "Write"
    )
    require(len(json.loads(done.out)["changes"]) == size, "not every file was tracked")
    costs = {"run": cost(done, folder)}
    # The least of many, since a small diff takes less than start-up varies by.
    show = (*AGENTCTL, "diff", "--run", "last")
    diff = min((measure(show, folder, home=folder.parent) for _ in range(15)), key=lambda d: d.cpu)
    require(diff.out.count("\n+part ") == size, "the diff lacks a file")
    undo = measure((*AGENTCTL, "undo", "--yes"), folder, home=folder.parent)
    require(not any(folder.glob("new/*")), "a file is left after the undo")
    return costs | {"diff --run": cost(diff, folder), "undo": cost(undo, folder)}


def worktrees(folder: Path, size: int) -> Costs:
    """Lanes that each add a file in a worktree of 100 files, and merge it."""
    make_repository(folder, folders=1)
    flow = f'Bash:"seq {size}":all -> each({{all}}):n => [worktree[Bash:"echo {{n}} > lane-{{n}}"]]'
    write(folder, {"main.flow": flow})
    done = measure((*AGENTCTL, *RUN), folder, home=folder.parent)
    require(len(list(folder.glob("lane-*"))) == size, "a lane was not merged")
    return {"run": cost(done, folder)}


def cases(folder: Path, size: int) -> Costs:
    """An eval with one trial and one check for each case."""
    listed = (f"  - prompt: case {n}\n    expect:\n      - equals: done\n" for n in range(size))
    write(folder, {"agents/a.md": agent(), "evals/a.yaml": "trials: 1\ncases:\n" + "".join(listed)})
    done = agentctl(folder, "eval", "--yes", "--json")
    [result] = json.loads(done.out)
    require(sum(case["passed"] for case in result["cases"]) == size, "not every case passed")
    return {"eval": cost(done, folder)}


def report(folder: Path, size: int) -> Costs:
    """The web page of a run, whose own cost is left out."""
    write_flow(folder, size)
    require_answers(agentctl(folder, *RUN), size)
    done = agentctl(folder, "logs", "--html", "run.html")
    require((folder / "run.html").read_text().count("agent-0") >= size, "the page lacks a step")
    return {"logs --html": cost(done, folder)}


def updates(folder: Path, size: int) -> Costs:
    """Imported agents that have all changed at their origin. The first import is left out."""
    origin = folder.parent / "origin"
    files = {
        f".claude/agents/a{n}.md": AGENT.format(n).replace("---\n", f"---\nname: a{n}\n", 1)
        for n in range(size)
    }
    write(origin, files)
    measure((*AGENTCTL, "import", origin, "--yes"), folder, home=folder.parent)
    write(origin, {name: f"{text}Cite your sources.\n" for name, text in files.items()})
    done = measure((*AGENTCTL, "import", "--update", "--yes"), folder, home=folder.parent)
    updated = sum("Cite your" in file.read_text() for file in folder.glob("agents/*.md"))
    require(updated == size, f"{updated} agents were updated, of {size}")
    return {"import --update": cost(done, folder)}


Feature = Callable[[Path, int], Costs]

# What each one counts, and the smaller size.
FEATURES: dict[Feature, tuple[str, int]] = {
    session: ("steps of a session", 100),
    filters: ("filtered elements", 20_000),
    schemas: ("steps with a schema", 100),
    skipping: ("elements, half failing", 1000),
    children: ("children", 100),
    turns: ("turns with compaction", 100),
    skills: ("skills", 2000),
    edits: ("tracked edits", 200),
    worktrees: ("worktree lanes", 20),  # Fewer would fill only a few of the journal's pages.
    cases: ("eval cases", 400),
    report: ("logged steps", 500),
    updates: ("imported agents", 100),
}
# What these find on the disk is that of the run before them.
WITHOUT_DISK_ROW = ("diff --run", "undo", "logs --html")


def costs_at(feature: Feature, size: int) -> Costs:
    with scratch() as home:
        (folder := home / "project").mkdir()
        return feature(folder, size)


def growth_of(feature: Feature) -> list[Row]:
    name, size = FEATURES[feature]
    sides = (partial(costs_at, feature, count) for count in (1, size, 10 * size))
    measured = run_interleaved(*sides, rounds=ROUNDS)
    found = []
    for command in measured[0][0]:
        base, few, many = (median([costs[command] for costs in side]) for side in measured)
        work, against = f"{10 * size:,} {name}, `{command}`", f"{size:,}"
        found.append(row(f"{work}: CPU", many.cpu - base.cpu, few.cpu - base.cpu, "s", against))
        if command not in WITHOUT_DISK_ROW:
            more, less = many.disk - base.disk, few.disk - base.disk
            found.append(row(f"{work}: disk", more, less, "MB", against))
    return found


def rows() -> list[Row]:
    return [each for feature in FEATURES for each in growth_of(feature)]
