"""States that are probably not what was meant. They are kept as written, and the user is told."""

import re
import unicodedata
from collections.abc import Iterator

from tdstream.files.rows import WHOLE
from tdstream_schemas.batch import Keyed

_WATCHED = 100_000
_UNSEEN = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x1f\u200b\ufeff]")  # colour codes and the like
_WHOLE_FLOAT = re.compile(rf"({WHOLE.pattern})\.0")
_NOTHING = {"None", "NA", "N/A", "n/a", "na", "-"}


class Lookalikes:
    """Watches a log's first 100,000 keys of one role."""

    def __init__(self, role: str) -> None:
        self._role = role
        self._keys: dict[str, None] = {}

    def add(self, column: Keyed | None) -> None:
        if column and column.keys and len(self._keys) < _WATCHED:
            self._keys.update(dict.fromkeys(column.keys[:_WATCHED]))

    def notes(self) -> Iterator[str]:
        groups: dict[str, list[str]] = {}
        for key in sorted(self._keys):
            groups.setdefault(folded(key), []).append(key)
        if alike := [keys for keys in groups.values() if len(keys) > 1]:
            one, other, *_ = alike[0]
            show = ascii if unicodedata.normalize("NFC", one) == unicodedata.normalize("NFC", other) else repr
            more = f", as are {len(alike) - 1:,} more such pairs" * (len(alike) > 1)
            yield (
                f"{show(one[:60])} and {show(other[:60])} differ only in case, spacing, punctuation or "
                f"Unicode form, and are two {self._role}s{more}"
            )
        if text := next(filter(_WHOLE_FLOAT.fullmatch, self._keys), None):
            yield f"{text!r} is a string, so it is another {self._role} than the number {text[:-2]}"
        labels = [key for key in self._keys if not WHOLE.fullmatch(key)]
        if len(labels) == 1 and labels[0] in _NOTHING:
            yield f"{labels[0]!r} is read as the name of a {self._role}; for none, leave it empty"


def rarely_repeat(column: Keyed) -> bool:
    """Whether the keys are measurements, nearly all different, of which a table can learn nothing."""
    keys = column.keys or []
    return len(keys) >= max(1000, 0.9 * len(column.codes)) and "." in keys[0] + keys[-1]


def folded(key: str) -> str:
    plain = key if key.isascii() else unicodedata.normalize("NFKC", key)
    return _UNSEEN.sub("", plain).casefold().strip().rstrip(".")
