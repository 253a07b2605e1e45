"""A model may write half of a surrogate pair, which no encoder takes."""

from typing import Any

from agentctl.core.text import well_formed


def well_formed_data(data: Any) -> Any:
    if isinstance(data, str):
        return well_formed(data)
    if isinstance(data, dict):
        return {well_formed_data(key): well_formed_data(value) for key, value in data.items()}
    if isinstance(data, list):
        return [well_formed_data(item) for item in data]
    return data
