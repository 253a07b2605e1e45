"""One module per chat provider. Each has `connect(ref, env)`, which yields a `Connection`.

Start with `connection.py`; `google.py` is the shortest example. A new provider also needs an entry
in `PROVIDERS` (`models/refs.py`), under its module's name.
"""

# Loading pydantic-ai looks up the real path of each module loaded so far, so it goes before an SDK.
import pydantic_ai  # noqa: F401
