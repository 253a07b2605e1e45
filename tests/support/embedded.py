"""The real model that tests run: the smallest one, downloaded once per checkout."""

from tests.support.paths import CHECKOUT

TEST_MODEL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"


def embedded_env() -> dict[str, str]:
    return {"XDG_CACHE_HOME": str(CHECKOUT / ".cache"), "AGENTCTL_LOCAL_THREADS": "1"}
