"""Stream names, ids and the MQTT topics made of them."""

import re
from typing import NamedTuple

from tdstream_schemas.errors import BadInput

ROOT = "tdstream"
ID_PATTERN = "[A-Za-z0-9_-]{1,64}"
_ID = re.compile(ID_PATTERN)
_STREAM = re.compile("[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


def stream_name(name: str) -> str:
    """Return `name` in lower case, or raise if no stream can have it."""
    if not isinstance(name, str) or not _STREAM.fullmatch(name):
        raise BadInput(
            f"stream: {name!r:.80} is not a name; use up to 64 letters, digits, '_' and '-', "
            "starting with a letter or digit"
        )
    return name.lower()


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


class Topic(NamedTuple):
    """`tdstream/STREAM/CHANNEL[/SENDER]`."""

    stream: str
    channel: str
    sender: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Topic":
        _, *parts = text.split("/", 3)
        return cls(*parts)

    def __str__(self) -> str:
        path = f"{ROOT}/{self.stream}/{self.channel}"
        return path if self.sender is None else f"{path}/{self.sender}"
