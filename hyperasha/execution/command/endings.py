"""What a command's exit code and last lines say about why it ended."""

import re
import signal
from collections.abc import Sequence

from hyperasha.execution.pool import Failed
from hyperasha.system import processes

# The last two are torch.save's, which hides the error number.
_NO_ROOM = re.compile(
    r"No space left on device|Dis[ck] quota exceeded|File too large|File size limit exceeded"
    r"|PytorchStreamWriter failed writing file|unexpected pos \d+ vs",
    re.IGNORECASE,
)
_SHARED_MEMORY = re.compile(r"\bshm\b|shared memory|</torch_")  # how much a trial needs depends on its batch size
_HYDRA_HINT = "Set the environment variable HYDRA_FULL_ERROR"
_LAUNCHER = re.compile(r"ChildFailedError|CalledProcessError")  # they only say that the real training failed
_EXCEPTION = re.compile(r"^(?:\[\w+\]: ?)?[\w.]*(?:Error|Exception)(?:[:(]|$)")
_HYDRA_REFUSAL = re.compile(r"^(?:Could not|Cannot find|Error |In '|mismatched input|no viable|extraneous|Lexer)")
_ERROR = re.compile(r"(?i:error|exception|fatal|panic)(?![\w\s]{0,6}[=:]?\s*-?\d*\.\d)")  # not "val error 0.3"


def no_room_line(code: int, lines: Sequence[str]) -> str | None:
    """The sign that a write met a full disk or quota, if there is one. A shell goes on after such a write."""
    for line in reversed(lines):
        if _NO_ROOM.search(line) and not _SHARED_MEMORY.search(line) and (code or "write error" in line):
            return line.strip()
    return "File size limit exceeded" if code in (-signal.SIGXFSZ, 128 + signal.SIGXFSZ) else None


def failure(code: int, lines: Sequence[str]) -> Failed:
    """The failure of a command that ended with a code other than 0."""
    cause = _cause(lines).strip()
    message = f"the command {processes.describe_exit(code)}" + (f": {cause}" if cause else "")
    return Failed("crash" if code < 0 else "error", message, "\n".join(lines))


def _cause(lines: Sequence[str]) -> str:
    if hint := next((i for i, line in enumerate(lines) if line.startswith(_HYDRA_HINT)), None):
        lines = lines[:hint]
    # A traceback ends with its exception, whatever that is called, and whatever hints come after it.
    for start in reversed([i for i, line in enumerate(lines) if line.startswith("Traceback (most recent call")]):
        exception = next((line for line in lines[start + 1 :] if not line[0].isspace()), None)
        if exception and not _LAUNCHER.search(exception):
            return exception
    for sign in (_EXCEPTION, _HYDRA_REFUSAL, _ERROR) if hint else (_EXCEPTION, _ERROR):
        for line in reversed(lines):
            if sign.search(line) and not _LAUNCHER.search(line):
                return line
    return lines[-1] if lines else ""
