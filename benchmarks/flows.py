"""How quickly each limit is refused, and how a run's cost grows with its steps.

From the checkout: python -m benchmarks.flows [N]
"""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from tests.support.model_server import ModelServer

MEMORY_CAP = 10**9
AGENT = '$a := {prompt: "Answer.", tools: []}\n'

# Each gives the words of its refusal and its files; the one called main is run.
REFUSALS = {
    "5 MB": ("limit of 5 MB", {"main": "#" * 5_000_001}),
    "nesting": ("100 levels", {"main": "[" * 4_000_000}),
    "steps": ("100,000 steps", {"main": "Plan -> " * 100_000 + "Plan"}),
    "steps through sub-flows": (
        "100,000 steps",
        {"main": 'flow("f0")', "f40": "Plan"}
        | {f"f{n}": f'flow("f{n + 1}") -> flow("f{n + 1}")' for n in range(40)},
    ),
    "steps through each": (
        "100,000 steps",
        {"main": 'Bash:"seq 1000":n -> each({n}):i => [each({n}):j => [Bash:"true"]]'},
    ),
}
SHAPES: dict[str, Callable[[int], str]] = {
    "chain with context": lambda n: " ->\n".join(['$a:"go"'] * n),
    "chain without context": lambda n: " ->\n".join(['$a(context=none):"go"'] * n),
    "lanes": lambda n: " ||\n".join(['$a:"go"'] * n),
}


def run(
    flows: dict[str, str], server: ModelServer, *, capped: bool = False
) -> tuple[subprocess.CompletedProcess[str], float, int]:
    """The finished command, its CPU seconds, and the bytes that it left in the journal."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in flows.items():
            Path(folder, f"{name}.flow").write_text(text)
        env = {"PATH": os.environ["PATH"], "HOME": folder, "AGENTCTL_MODEL": "openai:scripted"}
        cap = ["bash", "-c", f'ulimit -v {MEMORY_CAP // 1024}; exec "$@"', "bash"] * capped
        before = _cpu_of_children()
        done = subprocess.run(
            [*cap, sys.executable, "-m", "agentctl", "run", "main.flow"],
            cwd=folder,
            env=env | server.env(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        size = sum(path.stat().st_size for path in Path(folder).glob(".agentctl/*.db*"))
        return done, _cpu_of_children() - before, size


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    with ModelServer(lambda seen: "done") as server:
        for name, (words, flows) in REFUSALS.items():
            done, cpu, _ = run(flows, server, capped=True)
            assert words in done.stderr, done.stderr
            print(f"{name}: refused in {cpu:.2f} s of CPU", flush=True)
        for name, shape in SHAPES.items():
            (few, cpu, size), (many, more_cpu, more_size) = (
                run({"main": AGENT + shape(n)}, server) for n in (steps, 10 * steps)
            )
            assert few.returncode == many.returncode == 0, few.stderr + many.stderr
            print(
                f"{name}, {steps} to {10 * steps} steps: "
                f"CPU {cpu:.1f} to {more_cpu:.1f} s ({more_cpu / cpu:.1f}x), "
                f"journal {size // 1000} to {more_size // 1000} kB ({more_size / size:.1f}x)",
                flush=True,
            )


if __name__ == "__main__":
    main()
