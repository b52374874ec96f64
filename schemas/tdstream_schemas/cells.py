"""Reading a typed or saved state as the value that was printed: `2.0`, `(1, 0)`, `[2 1]`."""

import ast
import re
from typing import Any

from tdstream_schemas import limits
from tdstream_schemas.errors import BadInput
from tdstream_schemas.keys import state_key

# Only as a float prints: `01` and `1.10` are somebody's labels.
_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)\.0")
_OPENING = re.compile(r"[\[({]|(?:np\.|numpy\.)\w+|(?:array|tensor)\(")
_TOKEN = re.compile(
    r"""(?P<skip>[\s,:]+|(?:dtype|device)=[\w.'":<]+)
      | (?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<gap>\.\.\.)
      | (?P<number>[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?=[\s,:\])}]|$)
      | (?P<call>(?:(?:np|numpy)\.\w+|array|tensor)\()
      | (?:np\.)?(?P<word>(?i:true|false|none|null))_?
      | (?P<open>[\[({])
      | (?P<close>[\])}])""",
    re.VERBOSE,
)
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_CLOSERS = {"[": "]", "(": ")", "{": "}"}


def cell_key(cell: str) -> str:
    """Return the key of the value that `cell` spells, or of the text itself where it spells none.

    >>> [cell_key(cell) for cell in ("2.0", "(1, 0)", "[2 1]", "True", "01", "1.10")]
    ['2', '[1,0]', '[2,1]', '1', '01', '1.10']
    """
    text = cell.strip()
    if whole := _WHOLE.fullmatch(text):
        return state_key(whole[1])
    if text.lower() in ("true", "false"):
        return state_key(_WORDS[text.lower()])
    if _OPENING.match(text) and len(text) <= 16 * limits.KEY_LENGTH and (value := _parse(text)) is not None:
        return state_key(value)
    return state_key(text)


def _parse(text: str) -> Any:
    """The value that Python, NumPy or JSON would print as `text`, or None."""
    opened: list[str] = []
    items: list[list[Any]] = [[]]
    position = 0
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None:
            return None
        position, kind, word = token.end(), token.lastgroup, token[0]
        if kind == "gap" and opened and items[-1]:
            raise BadInput("is an array that was shortened with '...' when printed; save it with .tolist()")
        if kind in ("open", "call"):
            opened.append(word)
            items.append([])
        elif kind == "close":
            if not opened or _CLOSERS[opened[-1][-1]] != word:
                return None
            value = _closed(opened.pop(), items.pop())
            if value is None:
                return None
            items[-1].append(value)
        elif kind == "word":
            items[-1].append(_WORDS[token["word"].lower()])
        elif kind != "skip":
            try:
                items[-1].append(_literal(word))
            except (SyntaxError, ValueError):
                return None
    return items[0][0] if not opened and len(items[0]) == 1 else None


def _literal(word: str) -> Any:
    if word[0] not in "'\"":
        return int(word) if word.lstrip("+-").isdigit() else float(word)
    # JSON writes a character beyond 16 bits as two escapes, which this joins.
    return ast.literal_eval(word).encode("utf-16", "surrogatepass").decode("utf-16")


def _closed(opening: str, items: list[Any]) -> Any:
    if opening == "{":
        if len(items) % 2 or None in items[::2]:
            return None
        return dict(zip(map(state_key, items[::2]), items[1::2], strict=True))
    if opening in _CLOSERS:
        return items
    return items[0] if len(items) == 1 else None
