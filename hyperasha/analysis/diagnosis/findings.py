"""What a diagnosis is made of."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from hyperasha.analysis.text import printable


class Severity(StrEnum):
    """How much a finding matters."""

    ERROR = "error"  # the result can't be used as it stands
    WARNING = "warning"  # a changed setting would probably give a better result
    INFO = "info"


@dataclass(frozen=True)
class Finding:
    """One thing that a search shows about itself.

    Attributes
    ----------
    code
        The kind of finding, for programs. docs/diagnosis.md lists the codes.
    message
        What was seen, in a plain sentence.
    evidence
        The figures behind it, as JSON data.
    setting, advice
        The argument to change, and how. None and "" where there is nothing to change.
    """

    code: str
    severity: Severity
    message: str
    evidence: dict[str, Any] = field(default_factory=dict, hash=False)
    setting: str | None = None
    advice: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", printable(self.message))
        object.__setattr__(self, "advice", printable(self.advice))
        object.__setattr__(self, "evidence", _json_safe(self.evidence))

    def __str__(self) -> str:
        return f"{self.severity.capitalize()}: {self.message} {self.advice}".rstrip()


class Diagnosis(tuple[Finding, ...]):
    """A search's findings, the most serious first. It is a tuple that prints one finding a line."""

    __slots__ = ()

    def __new__(cls, findings: Iterable[Finding] = ()) -> "Diagnosis":
        return super().__new__(cls, sorted(findings, key=lambda finding: list(Severity).index(finding.severity)))

    @property
    def important(self) -> "Diagnosis":
        """The errors and warnings."""
        return Diagnosis(finding for finding in self if finding.severity is not Severity.INFO)

    def __str__(self) -> str:
        return "\n".join(map(str, self)) or "No findings."

    __repr__ = __str__


def _json_safe(data: Any) -> Any:
    """Data that any JSON reader takes, with None for a number that is not finite."""
    if isinstance(data, dict):
        return {key: _json_safe(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_json_safe(value) for value in data]
    if isinstance(data, float):
        return float(data) if math.isfinite(data) else None
    return data
