"""One durable step, beside LangGraph with SQLite.

Each side runs a chain of 200 steps that do nothing, in a new process and folder, after a chain of
5 to warm up. The figure is the process's CPU time (user and system, all threads) for the chain,
over 200; importing and compiling are left out on both sides. It is the median of 21 rounds, in
which the sides take turns.

Ours is `run_flow` from its first event to its last, with only the Model replaced, and with a key
to keep out of the journal. With context, each prompt holds the results of up to 30 steps before it.
LangGraph's nodes add 1 to a counter, under `SqliteSaver`, `synchronous=FULL` and
`durability="sync"`, so that on both sides a result is on disk before the next step sees it.
Each side counts its steps and its stored rows.
"""

import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, measure, medians, peer_python, scratch

PROGRAMS = Path(__file__).parent / "programs"
NO_OP_ENV = {"AGENTCTL_MODEL": "openai:no-op", "OPENAI_API_KEY": "dummy-key-for-benchmarks"}
STEPS, ROUNDS = 200, 21
CHAINS = {"without context": '$a(context=none):"go"', "with context": '$a:"go"'}


def microseconds(python: str | Path, program: str, *arguments: str) -> float:
    with scratch() as folder:
        command = [python, PROGRAMS / program, str(STEPS), *arguments]
        return float(measure(command, folder, NO_OP_ENV).out) * 1e6


def rows() -> list[Row]:
    theirs, *ours = medians(
        partial(microseconds, peer_python("langgraph"), "langgraph_chain.py"),
        *(partial(microseconds, sys.executable, "agentctl_chain.py", s) for s in CHAINS.values()),
        rounds=ROUNDS,
    )
    return [
        Row(
            work=f"one durable step, {chain}",
            ours=figure,
            theirs=theirs,
            unit="µs",
            against="LangGraph",
            limit=0.30,
        )
        for chain, figure in zip(CHAINS, ours, strict=True)
    ]
