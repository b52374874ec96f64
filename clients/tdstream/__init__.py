"""Publish transitions to tdstream, and ask it for V(s).

Names load on first use, so that a program pays only for the parts it calls.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tdstream_schemas.errors import BadInput, Conflict, NotFound, TdstreamError, Unavailable
from tdstream_schemas.keys import state_key

if TYPE_CHECKING:
    from tdstream.client import AsyncClient, Client
    from tdstream.files import export, feed
    from tdstream.outbox import Refused, Undelivered
    from tdstream.producer import AsyncProducer, Producer

__all__ = [
    "AsyncClient",
    "AsyncProducer",
    "BadInput",
    "Client",
    "Conflict",
    "NotFound",
    "Producer",
    "Refused",
    "TdstreamError",
    "Unavailable",
    "Undelivered",
    "export",
    "feed",
    "state_key",
]

_MODULES = {
    "client": ("AsyncClient", "Client"),
    "files": ("export", "feed"),
    "outbox": ("Refused", "Undelivered"),
    "producer": ("AsyncProducer", "Producer"),
}


def __getattr__(name: str) -> Any:
    if name == "gym":
        return import_module("tdstream.gym")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"tdstream.{module}"), name)
    raise AttributeError(f"module 'tdstream' has no attribute {name!r}")
