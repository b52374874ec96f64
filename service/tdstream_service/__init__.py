"""The tdstream service: intake, journal, learners, HTTP API and command line."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tdstream_service.evaluator import Evaluator

__all__ = ["Evaluator"]


def __getattr__(name: str) -> Any:
    if name != "Evaluator":
        raise AttributeError(f"module 'tdstream_service' has no attribute {name!r}")
    from tdstream_service.evaluator import Evaluator  # on first use: the command line must start quickly

    return Evaluator
