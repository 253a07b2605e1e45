"""How quickly a flow that is past a limit is refused, with 1 GB of memory."""

from benchmarks.harness import AGENTCTL, measure, require, scratch
from tests.support.model_server import ModelServer

CAPPED = ("bash", "-c", f'ulimit -v {10**9 // 1024}; exec "$@"', "bash")

# Each gives the words of its refusal, its files (main is run) and its exit code.
REFUSALS = {
    "5 MB": ("limit of 5 MB", {"main": "#" * 5_000_001}, 2),
    "nesting": ("100 levels", {"main": "[" * 4_000_000}, 2),
    "steps": ("100,000 steps", {"main": "Plan -> " * 100_000 + "Plan"}, 2),
    "steps through sub-flows": (
        "100,000 steps",
        {"main": 'flow("f0")', "f40": "Plan"}
        | {f"f{n}": f'flow("f{n + 1}") -> flow("f{n + 1}")' for n in range(40)},
        2,
    ),
    "steps through each": (
        "100,000 steps",
        {"main": 'Bash:"seq 1000":n -> each({n}):i => [each({n}):j => [Bash:"true"]]'},
        1,
    ),
}


def main() -> None:
    for name, (words, flows, code) in REFUSALS.items():
        with scratch() as folder, ModelServer() as server:
            for stem, text in flows.items():
                (folder / f"{stem}.flow").write_text(text)
            env = server.env() | {"AGENTCTL_MODEL": "openai:scripted"}
            done = measure([*CAPPED, *AGENTCTL, "run", "main.flow"], folder, env, code=code)
        require(words in done.err, done.err)
        print(f"{name}: refused in {done.cpu:.2f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
