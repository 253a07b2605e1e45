"""Where the registry does not agree with the files in `agents/`."""

import re
from collections.abc import Iterator

from agentctl.catalog.names import DESIGNERS
from agentctl.catalog.registry import Registry
from agentctl.catalog.source import Source
from agentctl.core.agent import NAMESPACE

# A root, a drive letter or a `..`, with either kind of slash.
_LEADS_OUTSIDE = re.compile(r"^[/\\]|^[A-Za-z]:|(?:^|[/\\])\.\.(?:[/\\]|$)")


def audit(registry: Registry, shown: str, permanent: Source) -> Iterator[str]:
    """`shown` is the registry's path, as a message gives it."""
    for name in registry.other_keys:
        yield f"{shown}: {name!r} is not an agent's entry ({{...}}), and is left as it is."
    contents = permanent.contents
    reported = {each for skipped in contents.skipped for each in skipped.ids}
    for name, entry in registry.entries.items():
        file, wanted = entry.get("file", f"{name}.md"), NAMESPACE + name
        if _LEADS_OUTSIDE.search(file):
            yield f"{shown}: the file of {name!r}, {file}, is outside agents/ and is not read."
        elif not (wanted in contents.agents or wanted in reported or name in DESIGNERS):
            yield (
                f"{shown}: {name!r} has an entry, but no file defines an agent of that name "
                f"(expected agents/{file})."
            )
