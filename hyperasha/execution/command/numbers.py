"""Numbers as programs print them. Each is read whole and right, or refused."""

import math
import re
from typing import Any

_UNSIGNED = r"(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+\u2212]?\d+)?"  # Fortran writes 1.0D-03
_NO_NUMBER = r"(?<![a-zA-Z])(?i:nan|inf(?:inity)?|none|null|na)\b"
_SIGN = r"[-+\u2212]?"
_PLAIN = re.compile(rf"{_SIGN}(?:{_UNSIGNED}|{_NO_NUMBER})")
_SEPARATOR = r"[_'\u2019\u00a0\u2009\u202f]"
_GROUPED = rf"\d{{1,3}}(?:{_SEPARATOR}\d{{3}})+(?:\.\d+)?"
_THOUSANDS = r"[1-9]\d{0,2}(?:,\d{3})+"
# Either one number, or several in a row of a CSV file. Another comma close by means the second.
_WITH_COMMAS = rf"(?<![\d.],)(?:{_THOUSANDS}(?:\.\d+)?|\d+,\d+(?:[eE][-+]?\d+)?)(?!\.?\d|,[^\s\"'])"
# What follows digits and changes their meaning: 10k, 1.2.3, 10 000, 0x1f, 1.#INF, 2*10^3. It is matched so that
# reading refuses it, unless the pattern goes on to spell it out.
_SUFFIX = r"(?:[kKMGB]\b|(?:\.\d+)+|(?<!\.\d)(?<!\.\d\d)(?: 0\d\d)+(?![\d.])|(?<=0)x\w+|#\w+| ?[*x\u00d7] ?10\^\S+)?"
_SCALAR = rf"(?:{_WITH_COMMAS}|{_GROUPED}(?!\d)|{_UNSIGNED}){_SUFFIX}"
_ITEM = rf"{_SIGN}(?:{_UNSIGNED}|{_NO_NUMBER})"
_LIST = rf"\[ *{_ITEM}(?:[ ,]+{_ITEM})+ *\]"

# The guards on both sides keep a greedy .* from taking a part of the number. NumPy and PyTorch print a number as
# [86.], np.float64(86.0) or tensor(86., device='cuda:0').
VALUE = (
    r"(?:(?:(?:\w+\.)?(?:[tT]ensor|[aA]rray|float\d*|int\d*))\()?(?:\[++ *+(?=[^\s\]]+ *\]))?"
    rf"(?<![\d.+\u2212-])(?<!\d[eE])(?P<value>{_LIST}|{_SIGN}(?:{_SCALAR}|{_NO_NUMBER}))(?!\.?\d)(?: *\]+)?\)?"
)
RESOURCE = rf"(?<![\d.+])(?<!\d[eE])(?<!\d[eE]-)(?P<resource>{_SCALAR})(?!\.?\d)"

_WHOLE = re.compile(rf"(?<![\w.])[-\u2212]?(?:{_GROUPED}(?!\d)|{_UNSIGNED})|(?<![\d.]){_UNSIGNED}")
_WHOLE_WITH_COMMAS = re.compile(rf"(?<![\d.]){_WITH_COMMAS}")


def check_whole(found: re.Match[str], group: str, commas_separate: bool) -> None:
    """Refuse a group that holds only a part of a number, as ``[\\d.]+`` does of 1.5e-3 or -2."""
    start, end = found.span(group)
    for numbers in (_WHOLE,) if commas_separate else (_WHOLE, _WHOLE_WITH_COMMAS):
        for number in numbers.finditer(found.string, max(0, start - 40), end + 40):
            whole = number[0].rstrip(".")
            first = number.start() + (group == "resource" and not whole[0].isalnum())  # "epoch -3" has a dash
            last = number.start() + len(whole)
            if first < end and last > start and (first < start or last > end):
                raise ValueError(f"the pattern takes {found[group]!r} as the {group}, which is a part of {whole!r}")


def value(text: str) -> float | list[float]:
    """A number, or a list of them. None, null and NA are NaN."""
    if text.startswith("[") and text.endswith("]"):
        return [_number(item) for item in text[1:-1].replace(",", " ").split()]
    return _number(text)


def resource(text: str) -> float:
    """A number of at least 0. Unlike a value, it is taken to be whole if it has a comma: 10,000."""
    number = _number(text.replace(",", "") if re.fullmatch(_THOUSANDS, text) else text)
    if not 0 <= number < math.inf:
        raise ValueError(f"{text!r} is no resource")
    return int(number) if number.is_integer() else number


def metric(text: str) -> Any:
    """A value if the text is one, else the text."""
    try:
        return value(text)
    except ValueError:
        return text


def _number(text: str) -> float:
    if not _PLAIN.fullmatch(text):
        if re.fullmatch(_SIGN + _GROUPED, text):
            return _number(re.sub(_SEPARATOR, "", text))
        if "," in text:
            raise ValueError(
                f"{text!r} has a comma, so it can be read in several ways: print it with a decimal point only, "
                "or, if the comma ends the number, put that comma in the pattern"
            )
        raise ValueError(f"{text!r} is no plain number")
    try:
        return float(text.lower().replace("d", "e").replace("\u2212", "-"))
    except ValueError:
        return math.nan
