"""Speed and size, beside the peers: `python -m benchmarks`. See docs/benchmarks.md."""
