"""One module per chat provider. Each has `connect(ref, env)`, which yields a `Connection`.

Start with `connection.py`; `google.py` is the shortest example. A new provider also needs an entry
in `PROVIDERS` (`models/refs.py`), under its module's name.
"""

# Before a provider's SDK: as it loads, it looks up the real path of every module loaded so far.
import pydantic_ai  # noqa: F401
