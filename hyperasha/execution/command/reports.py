"""Finding reports in one line of a command's output."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from hyperasha.execution.command import numbers
from hyperasha.trial import InvalidConfig

FORM = "hyperasha: resource=3 value=0.25"

_MARK = re.compile(r"hyperasha: *(?=resource=|value=|invalid\b)")
_FIELD = re.compile(r"([\w./-]+)=\s*(\[[^\]]*\]|[^\s=]+)(?:\s+|$)")
_PATTERN_PART = re.compile(
    r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?<[=!][^)]*\)"  # escapes, sets and look-behinds stay as they are
    r"|(?P<before> *)\{(?P<shorthand>value|resource)\}"
    r"|(?P<spaces> +)(?![ *+?]|\{[\d,])"
    r"|(?P<group>\(\?<(?=\w+>))"  # other languages name groups without the P
)
# A number, with the unit that sticks to it: 4.5it/s, 6ms/step.
_NOT_WORDING = re.compile(r"[\d?][\w/]*|\W+")


class Found(NamedTuple):
    """What one match holds. Some patterns find the resource and the value on lines of their own.

    `wording` is the text that leads up to the value, without its numbers. It tells kinds of lines apart.
    """

    resource: float | None
    value: float | list[float] | None
    metrics: dict[str, Any]
    wording: str = ""


@dataclass(frozen=True)
class Reporting:
    """How a command reports: in lines that match `pattern`, or else in lines like `FORM`.

    `offset` is added to each resource. Reports that hold no resource are counted, `step` for each, unless
    `needs_resource` refuses them. With `every`, the reports in each stretch of that much resource become one.
    """

    pattern: str | None = None
    offset: float = 0
    step: float = 1
    needs_resource: bool = False
    every: float | None = None


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """A user's pattern as a regular expression. Columns may be padded, so a space stands for one or more."""
    space = "" if re.match(r"\(\?\w*x", pattern) else r"[ \t]+"  # under (?x), spaces mean nothing

    def expand(part: re.Match[str]) -> str:
        if part["shorthand"]:
            number = numbers.VALUE if part["shorthand"] == "value" else numbers.RESOURCE
            padding = space if part["before"] and space else r"[ \t]*"
            return rf"{padding}(?-x:{number}[ \t]*)"
        return space if part["spaces"] else "(?P<" if part["group"] else part[0]

    return re.compile(_PATTERN_PART.sub(expand, pattern))


class Scanner:
    """Reads lines by a `Reporting`."""

    def __init__(self, reporting: Reporting) -> None:
        self.pattern = compile_pattern(reporting.pattern) if reporting.pattern else None
        self._needs_resource = reporting.needs_resource
        self._commas_separate = "," in (reporting.pattern or "")

    def scan(self, line: str) -> list[Found]:
        """The reports in a line. It raises `ValueError` if one could be misread, or `InvalidConfig` if told to."""
        mark = _MARK.search(line)
        if mark and not mark.start() and line.startswith("invalid", mark.end()):
            raise InvalidConfig(line[mark.end() + len("invalid") :].strip(" :"))
        try:
            if self.pattern:
                return [self._from_match(found) for found in self.pattern.finditer(line)]
            return [self._from_fields(line[mark.end() :])] if mark else []
        except ValueError as error:
            # Further along a line, the mark may be an echo of the source, from `set -x` or a traceback.
            if not self.pattern and mark and line[: mark.start()].strip():
                return []
            raise ValueError(f"can't read the report {line[:200]!r}: {error}") from None

    def _from_match(self, found: re.Match[str]) -> Found:
        groups = {name: text.strip() for name, text in found.groupdict().items() if text is not None}
        for name in groups.keys() & {"resource", "value"}:
            numbers.check_whole(found, name, self._commas_separate)
        wording = _NOT_WORDING.sub("", found.string[: found.start("value")]) if "value" in groups else ""
        return _found(groups, wording)

    def _from_fields(self, text: str) -> Found:
        fields = dict(_FIELD.findall(text))
        if _FIELD.sub("", text) or "value" not in fields:
            raise ValueError(f"it must be like {FORM!r}")
        if "resource" not in fields and self._needs_resource:
            raise ValueError("with resume, it must hold resource=")
        return _found(fields, "")


def _found(fields: dict[str, str], wording: str) -> Found:
    return Found(
        numbers.resource(fields["resource"]) if "resource" in fields else None,
        numbers.value(fields["value"]) if "value" in fields else None,
        {name: numbers.metric(text) for name, text in fields.items() if name not in ("resource", "value", "save")},
        wording,
    )
