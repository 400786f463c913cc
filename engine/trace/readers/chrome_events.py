"""Takes a Chrome trace apart into batches of events, in bounded memory, mending what writers get wrong."""

import codecs
import json
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Generic, TypeVar

import msgspec

from engine.errors import FlowError
from engine.trace.source import Source

T = TypeVar("T")

_LARGE_EVENT = 1 << 16
_LARGEST_EVENT = 16 << 20
_ARRAY = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[")
_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')
_GAP = re.compile(rb"\}\s*,\s*(?=\{)")
_BETWEEN = re.compile(r"[\s,]*")
_NEXT_EVENT = re.compile(r"\n\s*(?=[{\]])|\}\s*,\s*(?=\{)")
_UNESCAPED_NAME = re.compile(r'(\{[^\n{}]*?"name": ?)"([^\n]*?)"(, ?"(?:cat|ph|pid|tid|ts)":[^\n]*\})')
# The longest token that is no error until its end is known: a pair of \uXXXX escapes.
_LONGEST_TOKEN = 12
_DECODING_ERRORS = (msgspec.MsgspecError, UnicodeError, RecursionError)


class Events(Generic[T]):
    def __init__(self, source: Source, event: type[T]) -> None:
        self._source = source
        self._one = msgspec.json.Decoder(event, strict=False)
        self._many = msgspec.json.Decoder(list[event], strict=False)  # type: ignore[valid-type]
        self._closed = False
        self.damaged = 0
        """Events that could not be read."""

    def __iter__(self) -> Iterator[list[T]]:
        blocks = self._source.blocks()
        held = self._after_opening(blocks)
        while not self._closed:
            # Doubling keeps the time linear where one event spans many blocks.
            more = b"".join(islice(blocks, 1 + len(held) // _LARGE_EVENT))
            held += more
            events, held = self._all_at_once(held) or self._one_by_one(held, last=False)
            if not more:
                last_events, held = self._one_by_one(held, last=True)
                self._source.truncated |= not self._closed
                yield events + last_events
                break
            yield events
            if len(held) > _LARGEST_EVENT:
                raise FlowError(f"{self._source.name}: an event is larger than the limit of 16 MB")
        if self._closed and b'"ph"' in held + next(blocks, b""):
            raise FlowError(
                f"{self._source.name}: more events follow the end of the trace",
                "give traces as separate files, not joined into one",
            )

    def _after_opening(self, blocks: Iterator[bytes]) -> bytes:
        held = next(blocks)
        if opening := _ARRAY.match(held):
            return held[opening.end() :]
        while self._source.head.lstrip().startswith("{"):
            if opening := _EVENTS_KEY.search(held):
                return held[opening.end() :]
            if (block := next(blocks, None)) is None:
                break
            held = held[-256:] + block
        raise FlowError(
            f"{self._source.name} is not a Chrome trace",
            'that is a JSON array of events, or an object with such an array as "traceEvents"',
        )

    def _all_at_once(self, held: bytes) -> tuple[list[T], bytes] | None:
        """A cut inside a string or an event's arguments leaves bad JSON, so success proves the cut right."""
        gaps = list(_GAP.finditer(held, max(0, len(held) - 1024))) or list(_GAP.finditer(held))
        # Objects within an event's arguments seldom begin as events do.
        opening = held[:64].lstrip().partition(b":")[0]
        for gap in ([gap for gap in gaps if held.startswith(opening, gap.end())] or gaps)[:-3:-1]:
            try:
                events = self._many.decode(b"".join([b"[", memoryview(held)[: gap.start() + 1], b"]"]))
            except _DECODING_ERRORS:
                continue
            return events, held[gap.end() :]
        return None

    def _one_by_one(self, held: bytes, *, last: bool) -> tuple[list[T], bytes]:
        text, decoded = codecs.utf_8_decode(held, "replace", last)
        lenient = json.JSONDecoder(parse_float=Decimal)
        encoder = msgspec.json.Encoder(decimal_format="number")
        events: list[T] = []
        at = 0
        while (at := _end_of(_BETWEEN.match(text, at))) < len(text):
            if text[at] == "]":
                self._closed = True
                break
            try:
                event, at = lenient.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                following = _NEXT_EVENT.search(text, at + 1)
                if not following or _ends_early(error, text):
                    break
                event, at = _with_name_escaped(text[at : following.end()], lenient), following.end()
            try:
                events.append(self._one.decode(encoder.encode(event)))
            except _DECODING_ERRORS:
                self.damaged += 1
        return events, text[at:].encode() + held[decoded:]


def _end_of(match: re.Match[str] | None) -> int:
    assert match
    return match.end()


def _ends_early(error: Exception, text: str) -> bool:
    if not isinstance(error, json.JSONDecodeError):
        return False
    return error.msg.startswith("Unterminated") or error.pos >= len(text) - _LONGEST_TOKEN


def _with_name_escaped(text: str, decoder: json.JSONDecoder) -> object:
    """unitrace and the XPTI collectors write names as they are, quotes and backslashes too."""
    if parts := _UNESCAPED_NAME.match(text):
        try:
            return decoder.decode(parts[1] + json.dumps(parts[2]) + parts[3])
        except (ValueError, RecursionError):
            pass
    return None
