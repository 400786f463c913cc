"""JSON documents, alone or amid whatever else a program prints."""

import json
import re
from typing import Any

from engine.measure.parsers.readings import ParseError
from engine.measure.parsers.text import shorten

_JSON_LINE = re.compile(
    r'\s*+\{?\s*+"[^"]*+"\s*+:.*'
    r'|(?>(?:[\s{}\[\],:]++|"(?>(?:[^"\\]++|\\.)*)"|-?\d[\d.eE+-]*+|true|false|null|NaN|-?Infinity)*)'
)
_OBJECT_START = re.compile(r'\s*+\[?\s*+\{\s*+"[^"]*+(?:"\s*+(?::|$)|$)')
_JSON_START = re.compile(r"^[ \t]*+(?=\{|\[(?!\d++:))", re.MULTILINE)


def documents(text: str) -> list[Any]:
    """Every JSON object or array."""
    try:
        try:
            whole = json.loads(text, parse_int=float)
        except json.JSONDecodeError:
            return _documents_amid_logs(text)
    except RecursionError:
        raise ParseError("the JSON is nested too deeply") from None
    return [whole] if isinstance(whole, dict | list) else []


def listed(text: str, key: str) -> list[dict[str, Any]]:
    """The objects in the list under `key` of each JSON document."""
    if f'"{key}"' not in text:
        return []
    lists = [document.get(key) for document in documents(text) if isinstance(document, dict)]
    return [row for rows in lists if isinstance(rows, list) for row in rows if isinstance(row, dict)]


def _documents_amid_logs(text: str) -> list[Any]:
    """Lines that cannot be JSON are passed over, also within a document."""
    *lines, unended = text.split("\n")
    # After a logger's prefix, an object that the output ends within was cut short.
    cut = "".join(unended.partition('{"')[1:]) if unended.count("{") > unended.count("}") else ""
    parts = [*map(_json_part, lines), _json_part(unended) or cut]
    kept = "\n".join(filter(None, parts))
    decoder = json.JSONDecoder(parse_int=float)
    found = []
    position = 0
    while start := _JSON_START.search(kept, position):
        try:
            document, position = decoder.raw_decode(kept, start.end())
        except json.JSONDecodeError as error:
            near = shorten(kept[kept.rfind("\n", 0, error.pos) + 1 :].partition("\n")[0])
            at_end = not kept[error.pos :].strip() or (parts[-1] and "\n" not in kept[error.pos :])
            is_cut = at_end and not unended.rstrip().endswith(("}", "]"))
            raise ParseError(
                "the JSON is cut short" if is_cut else f"the JSON is broken at: {near}"
            ) from None
        found.append(document)
    return found


def _json_part(line: str) -> str:
    if _OBJECT_START.match(line) or _JSON_LINE.fullmatch(line):
        return line
    # A logger may have put its prefix before a whole object.
    whole = "".join(line.partition('{"')[1:])
    return whole if whole.rstrip().endswith("}") and _JSON_LINE.fullmatch(whole) else ""
