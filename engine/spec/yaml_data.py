"""YAML text to plain data, by the rules of YAML 1.2, within limits."""

import json
import re
from typing import Any

import yaml

from engine.spec.places import Place, WorkflowError
from engine.spec.scalars import parse_scalar

MAX_NODES = 1_000_000
MAX_DEPTH = 64
_SCALAR = yaml.ScalarEvent
_CORE_TAG = "tag:yaml.org,2002:"
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_JSON_ESCAPE = re.compile(rb"(\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|\\.")


def parse_yaml(content: bytes, place: Place, errors: list[WorkflowError]) -> Any:
    """Adds mistakes that leave the rest readable to `errors`, and raises the others."""
    content = _joining_surrogates(content)
    try:
        return _Reader(content, place, errors).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, content, place) from None
    except yaml.reader.ReaderError as error:
        before = content[: error.position]
        position = before.count(b"\n") + 1, len(before.rpartition(b"\n")[2]) + 1
        problem = f"this is not UTF-8 text: {error.reason}"
        raise WorkflowError(place, problem, "save the file as UTF-8", position=position) from None


def _joining_surrogates(content: bytes) -> bytes:
    """JSON escapes an emoji as two halves, which libyaml refuses. In YAML such text may be a script's."""
    if not _SURROGATE.search(content):
        return content
    try:
        json.loads(content)
    except (ValueError, RecursionError):
        return content
    return _JSON_ESCAPE.sub(
        lambda escape: b"\\U%08x" % ord(json.loads(b'"%s"' % escape[1])) if escape[1] else escape[0], content
    )


class _Reader:
    def __init__(self, content: bytes, place: Place, errors: list[WorkflowError]) -> None:
        self._next: Any = yaml.CBaseLoader(content).get_event
        self._place = place
        self._errors = errors
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._nodes = 0
        self._scalars: dict[str, Any] = {}

    def document(self) -> Any:
        self._next()
        if isinstance(self._next(), yaml.StreamEndEvent):
            return None
        value = self._node(self._next(), 0)
        self._next()
        if isinstance(following := self._next(), yaml.DocumentStartEvent):
            content = self._next()
            if getattr(content, "value", None) != "":
                raise self._error(following, "a second YAML document starts here", "keep one in each file")
        return value

    def _node(self, event: Any, depth: int) -> Any:
        before = self._nodes
        self._nodes = before + 1
        kind = type(event)
        if kind is _SCALAR:
            if event.anchor is None and before < MAX_NODES:
                return self._scalar(event)
            value = self._scalar(event)
        elif kind is yaml.AliasEvent:
            if event.anchor not in self._anchors:
                hint = "put a glob that starts with * in quotes; define an anchor before its use"
                raise self._error(event, f"there is no anchor '&{event.anchor}' before this", hint)
            value, size = self._anchors[event.anchor]
            self._nodes += size - 1
        elif depth >= MAX_DEPTH:
            raise self._error(event, f"lists and maps nest more than {MAX_DEPTH} deep")
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._node(item, depth + 1))
        if self._nodes > MAX_NODES:
            raise self._error(event, f"the file has more than {MAX_NODES:,} nodes, with aliases expanded")
        if event.anchor and kind is not yaml.AliasEvent:
            self._anchors[event.anchor] = value, self._nodes - before
        return value

    def _scalar(self, event: Any) -> Any:
        text = event.value
        if event.tag is None:
            if event.style:
                return text
        elif event.tag == f"{_CORE_TAG}str":
            return text
        elif not event.tag.startswith(_CORE_TAG):
            hint = "put text that starts with ! in quotes"
            self._errors.append(self._error(event, f"YAML takes '{event.tag}' for a tag", hint))
            return event.tag + text
        if text not in self._scalars:
            self._scalars[text] = parse_scalar(text)
        return self._scalars[text]

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        lines: dict[str, int] = {}
        while type(key := self._next()) is not yaml.MappingEndEvent:
            if type(key) is not yaml.ScalarEvent:
                hint = "an expression is written ${{ … }}, with the $"
                raise self._error(key, "a key must be plain text", hint if _is_flow_map(key) else "")
            self._nodes += 1
            name, value = key.value, self._node(self._next(), depth)
            if name in lines:
                problem = f"'{name}' is given twice, on lines {lines[name]} and {_line(key)}"
                self._errors.append(self._error(key, problem, "remove or rename one"))
            elif name == "<<" and not key.style:
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self._error(key, "'<<' merges maps only")
                    mapping |= {merged: item for merged, item in source.items() if merged not in mapping}
            else:
                mapping[name] = value
            lines[name] = _line(key)
        return mapping

    def _error(self, event: Any, problem: str, hint: str = "") -> WorkflowError:
        position = _line(event), event.start_mark.column + 1
        return WorkflowError(self._place, problem, hint, position=position)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _is_flow_map(event: Any) -> bool:
    return type(event) is yaml.MappingStartEvent and bool(event.flow_style)


def _syntax_error(error: yaml.MarkedYAMLError, content: bytes, place: Place) -> WorkflowError:
    mark = error.problem_mark
    row, column = (mark.line, mark.column) if mark else (0, 0)
    lines = [*content.decode(errors="replace").split("\n"), *[""] * (row + 1)]
    line = lines[row]
    problem, hint = f"bad YAML: {error.problem}", ""
    context = error.context or ""
    if "\t" in line[: len(line) - len(line.lstrip())] or line[column : column + 1] == "\t":
        problem, hint, column = "a tab cannot indent YAML", "use spaces", line.index("\t")
    elif spaced := [at for at in (row - 1, row) if at >= 0 and "\xa0" in lines[at]]:
        problem, hint = "a no-break space is no space to YAML", "it came with a paste: type a plain one"
        row, column = spaced[0], lines[spaced[0]].index("\xa0")
    elif _SURROGATE.match(line[max(column - 2, 0) :].encode()):
        problem = "this escape is half of a surrogate pair"
        hint = "write the character itself, or its whole code, such as \\U0001F680"
    elif line.startswith("```"):
        hint = "this is Markdown's fence: remove the line"
    elif any(each.lstrip().startswith("//") for each in lines[max(row - 1, 0) : row + 1]):
        hint = "a comment starts with #, not //"
    elif "${{" in line and "flow" in context:
        hint = 'inside [ ] or { }, put an expression in quotes: ["${{ x }}"]'
        column = max(line.rfind("${{", 0, column + 3), 0)
    elif line.partition(": ")[2].lstrip().startswith("{{"):
        hint = "an expression is written ${{ … }}, with the $"
    elif "alias" in context:
        hint = "put a glob that starts with * in quotes"
    elif "mapping values" in problem:
        hint = "check the indentation; text that holds ': ' needs quotes, or a block (run: |)"
    elif error.context_mark:
        hint = f"{context} that starts on line {error.context_mark.line + 1}: check indentation and quotes"
    return WorkflowError(place, problem, hint, position=(row + 1, column + 1))
