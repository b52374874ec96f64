"""What a user can say about how files are read."""

import codecs
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tdstream_schemas.errors import BadInput

FilePath = str | os.PathLike[str]
Progress = Callable[[str, float], None]  # what is being done, and the share of it that is done


def quietly(doing: str, share: float) -> None:
    """The progress callback that shows nothing."""


@dataclass(frozen=True)
class Options:
    columns: Mapping[str, str] = field(default_factory=dict)  # role -> name; "" for none
    open_ends: bool = False
    skip_bad_rows: bool = False
    decimal: str | None = None
    time_format: str | None = None
    encoding: str = "utf-8-sig"

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise BadInput(f"--decimal is '.' or ',', not {self.decimal!r}")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise BadInput(f"--encoding: {self.encoding!r} is unknown; try cp1252 or utf-16") from None
