"""Finding reports in what a command prints."""

import codecs
import math
import re
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

from brackets.checks import number, positive
from hyperasha.execution.command.keys import Table, typed
from hyperasha.trial import InvalidConfig

FORM = "hyperasha: resource=3 value=0.25"

_LONGEST_LINE = 2**16  # characters kept of a line, from its end
_TAIL = 20  # lines kept for a failure's message

_UNSIGNED = r"(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?"
_THOUSANDS = r"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?"
_VALUE = rf"[-+]?(?:{_UNSIGNED}|(?<![a-zA-Z])(?i:nan|inf(?:inity)?|none|null|na)\b)"
# The guards on both sides keep a greedy .* from taking part of the number.
_SHORTHANDS = {
    "{value}": rf"(?<![\d.+-])(?<!\d[eE])(?P<value>{_VALUE})(?!\.?\d)",
    "{resource}": rf"(?<![\d.+])(?<!\d[eE])(?P<resource>{_THOUSANDS}|{_UNSIGNED})(?!\.?\d)",
}
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_REDRAW = re.compile(r"[\r\x08]+|\x1b\[[01]?G")
_MARK = re.compile(r"hyperasha: *(?=resource=|value=|invalid\b)")
_FIELD = re.compile(r"([\w./-]+)=\s*(\[[^\]]*\]|[^\s=]+)(?:\s+|$)")


class Reading(NamedTuple):
    """One report."""

    resource: float
    value: float | list[float]
    metrics: dict[str, Any]


@dataclass(frozen=True)
class Reporting:
    """The keys `pattern`, `resource_offset` and `resource_step` of a search file."""

    pattern: re.Pattern[str] | None = None
    offset: float = 0
    step: float = 1
    needs_resource: bool = False

    @classmethod
    def checked(cls, keys: Table) -> "Reporting":
        pattern = _compiled(typed("pattern", keys["pattern"], str)) if "pattern" in keys else None
        # Counting lines can't tell from where a resumed command goes on.
        resumes = keys.get("resume", False) is not False
        if pattern and "resource" not in pattern.groupindex and resumes:
            raise ValueError(f"resume needs a pattern with {{resource}}, got {keys['pattern']!r}")
        if pattern and "resource" in pattern.groupindex and "resource_step" in keys:
            raise ValueError("resource_step is for lines without a resource, but the pattern has one")
        offset = number("resource_offset", keys.get("resource_offset", 0))
        return cls(pattern, offset, positive("resource_step", keys.get("resource_step", 1)), resumes)


def _compiled(given: str) -> re.Pattern[str]:
    text = given
    for shorthand, expansion in _SHORTHANDS.items():
        text = text.replace(shorthand, expansion)
    try:
        pattern = re.compile(re.sub(r"\(\?<(?=\w+>)", "(?P<", text))  # other languages name groups without the P
    except re.error as error:
        raise ValueError(f"pattern is no regular expression ({error.msg}), got {given!r}") from None
    if "value" not in pattern.groupindex:
        raise ValueError(f"pattern must hold {{value}}, as in 'epoch {{resource}} .*loss={{value}}', got {given!r}")
    return pattern


class Reader:
    """Turns the bytes of a command's streams into `readings`.

    A progress bar draws one line many times, and only its last drawing for a resource counts.
    A line that can't be read, or that rejects the configuration, joins `readings` as an exception.
    """

    def __init__(self, reporting: Reporting) -> None:
        self.readings: deque[Reading | Exception] = deque()
        self._reporting = reporting
        self._streams = [_Stream(), _Stream()]
        self._count = 0
        self._resource: float | None = None

    def feed(self, stream: int, data: bytes) -> None:
        """Take output from stdout (0) or stderr (1). No bytes mean that it has ended."""
        source = self._streams[stream]
        *lines, rest = (source.unfinished + source.decode(data, not data) + ("" if data else "\n")).split("\n")
        for line in lines:
            self._draw(source, _REDRAW.split(line[-_LONGEST_LINE:]))
            self._commit(source)
            if source.drawn:
                source.tail.append(source.drawn)
                source.drawn = ""
        if _REDRAW.search(rest[-len(data) - 4 :]):  # what came before was searched then
            *drawings, rest = _REDRAW.split(rest)
            self._draw(source, drawings)
        source.unfinished = rest[-_LONGEST_LINE:]

    def tail(self) -> list[str]:
        """The last lines of stdout, then those of stderr."""
        return [line[:500] for stream in self._streams for line in stream.tail]

    def _draw(self, source: "_Stream", drawings: list[str]) -> None:
        for drawing in drawings:
            if text := _ESCAPES.sub("", drawing).rstrip():
                source.drawn = text
                try:
                    self._scan(source, text)
                except (ValueError, InvalidConfig) as error:
                    self._commit(source)
                    self.readings.append(error)

    def _scan(self, source: "_Stream", text: str) -> None:
        pattern, mark = self._reporting.pattern, _MARK.search(text)
        if mark and text.startswith("invalid", mark.end()) and not mark.start():
            raise InvalidConfig(text[mark.end() :].removeprefix("invalid").strip(" :"))
        if pattern:
            for found in pattern.finditer(text):
                self._take_match(source, found)
        elif mark:
            try:
                self._take_fields(source, text[mark.end() :])
            except ValueError as error:
                # Further along a line it may be an echo of the source, from `set -x` or a traceback.
                if not text[: mark.start()].strip():
                    raise ValueError(f"can't read the report {text[:200]!r}: {error}") from None

    def _take_match(self, source: "_Stream", found: re.Match[str]) -> None:
        groups = {name: text.strip() for name, text in found.groupdict().items() if text is not None}
        try:
            if "resource" in groups:
                self._resource = _resource(groups.pop("resource"))
            if "value" not in groups:
                return  # the resource has a line of its own
            if found.end("value") == found.end() and re.match(r"[-+]?\d+,\d", found.string[found.start("value") :]):
                raise ValueError("the value has a comma; print it with a decimal point, or end the pattern with ,")
            value = _value(groups.pop("value"))
        except ValueError as error:
            raise ValueError(f"can't read the report {found.string[:200]!r}: {error}") from None
        if self._resource is not None or "resource" not in found.re.groupindex:
            self._hold(source, self._resource, value, groups)

    def _take_fields(self, source: "_Stream", text: str) -> None:
        fields = dict(_FIELD.findall(text))
        if _FIELD.sub("", text) or "value" not in fields:
            raise ValueError(f"it must be like {FORM!r}")
        if "resource" not in fields and self._reporting.needs_resource:
            raise ValueError("with resume, it must hold resource=")
        resource = _resource(fields.pop("resource")) if "resource" in fields else None
        self._hold(source, resource, _value(fields.pop("value")), fields)

    def _hold(self, source: "_Stream", resource: float | None, value: float | list[float], others: Table) -> None:
        if source.held and source.held[0] != resource:
            self._commit(source)
        source.held = resource, value, {name: _metric(text) for name, text in others.items() if name != "save"}

    def _commit(self, source: "_Stream") -> None:
        if source.held:
            (resource, value, metrics), source.held = source.held, None
            self._count += 1
            if resource is None:
                resource = self._count * self._reporting.step
            self.readings.append(Reading(resource + self._reporting.offset, value, metrics))


class _Stream:
    def __init__(self) -> None:
        self.decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self.unfinished = ""
        self.drawn = ""
        self.held: tuple[float | None, float | list[float], dict[str, Any]] | None = None
        self.tail: deque[str] = deque(maxlen=_TAIL)


def _number(text: str) -> float:
    if not re.fullmatch(_VALUE, text):
        raise ValueError(f"{text!r} is no number")
    try:
        return float(text.lower().replace("d", "e"))  # Fortran writes 1.0D-03
    except ValueError:  # None, null, NA
        return math.nan


def _value(text: str) -> float | list[float]:
    if text.startswith("[") and text.endswith("]"):
        return [_number(item) for item in text[1:-1].replace(",", " ").split()]
    return _number(text)


def _resource(text: str) -> float:
    resource = _number(text.replace(",", "") if re.fullmatch(_THOUSANDS, text) else text)
    if not 0 <= resource < math.inf:
        raise ValueError(f"{text!r} is no resource")
    return int(resource) if resource.is_integer() else resource


def _metric(text: str) -> Any:
    try:
        return _value(text)
    except ValueError:
        return text
