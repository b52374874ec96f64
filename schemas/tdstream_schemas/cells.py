"""Reading a typed or saved state as the value that was printed: `2.0`, `(1, 0)`, `[2 1]`."""

import ast
import json
import re
import unicodedata
from typing import Any

from tdstream_schemas import limits
from tdstream_schemas.errors import BadInput
from tdstream_schemas.keys import state_key

# Names and ids that are their own keys, and that no program writes for a missing value.
# They match all of the first pattern, and don't begin with the second.
PLAIN, NOT_PLAIN = "[A-Za-z0-9_/][A-Za-z0-9_/-]{0,255}", "(?i:true|false|nan|null)$|[0-9][eE]-"
_is_plain = re.compile(f"(?!{NOT_PLAIN}){PLAIN}").fullmatch

# Only as programs print floats: `01`, `1.10` and `12e3` are somebody's labels.
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0")
_EXPONENT = re.compile(r"-?[0-9](\.[0-9]+)?[eE][-+][0-9]{1,3}")
_OPENING = re.compile(r"[\[({]|(?:np|numpy)\.\w|(?:array|tensor)\(")
_ESCAPE = r"""\\(?:[\\'"nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})"""
_TOKEN = re.compile(
    rf"""(?P<skip>[\s,]+|(?:dtype|device)=[\w.'":<]+)
      | (?P<colon>:)
      | (?P<python>"(?:[^"\\\n]|{_ESCAPE})*"|'(?:[^'\\\n]|{_ESCAPE})*')
      | (?P<json>"(?:[^"\\]|\\.)*")
      | (?P<gap>\.\.\.)
      | (?P<call>(?:(?:np|numpy)\.(?:u?int[0-9]+|float[0-9]+|bool_?|str_|array)|array|tensor)\()
      | (?P<open>[\[({{])
      | (?P<close>[\])}}])
      | (?: (?P<number>[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|-?(?:nan|inf))
          | (?:np\.)?(?P<word>(?ai:true|false|none|null))_?
        )(?=[\s,:\])}}]|$)""",
    re.VERBOSE,
)
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_COLON = object()


def cell_key(cell: str) -> str:
    """Return the key of the value that `cell` spells, or of the text itself where it spells none.

    >>> [cell_key(cell) for cell in ("2.0", "(1, 0)", "[2 1]", "True", "1e+05", "01", "1.10")]
    ['2', '[1,0]', '[2,1]', '1', '100000', '01', '1.10']
    """
    if _is_plain(cell):
        return cell
    text = unicodedata.normalize("NFC", cell.strip())
    if whole := _WHOLE.fullmatch(text):
        return state_key("0" if whole[1] == "-0" else whole[1])
    if _EXPONENT.fullmatch(text):
        return state_key(float(text))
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
        elif kind == "colon":
            if opened[-1:] != ["{"] or len(items[-1]) % 3 != 1:
                return None
            items[-1].append(_COLON)
        elif kind == "word":
            items[-1].append(_WORDS[token["word"].lower()])
        elif kind != "skip":
            try:
                items[-1].append(_literal(kind, word))
            except (SyntaxError, ValueError):
                return None
    return items[0][0] if not opened and len(items[0]) == 1 else None


def _literal(kind: str | None, word: str) -> Any:
    if kind == "python":
        # JSON writes a character beyond 16 bits as two escapes, which this joins.
        return ast.literal_eval(word).encode("utf-16", "surrogatepass").decode("utf-16")
    if kind == "json":
        return json.loads(word)
    return int(word) if word.lstrip("+-").isdigit() else float(word)


def _closed(opening: str, items: list[Any]) -> Any:
    if opening == "{":
        names, colons, values = items[::3], items[1::3], items[2::3]
        if len(items) % 3 or None in names or any(colon is not _COLON for colon in colons):
            return None  # such as a set, which stays text
        return dict(zip(map(state_key, names), values, strict=True))
    if opening in _CLOSERS:
        return items
    return items[0] if len(items) == 1 else None
