"""Which signals another process handles. psutil doesn't tell."""

import re
from pathlib import Path


def has_handler(pid: int, number: int) -> bool:
    """Tell whether a process has a handler for a signal. Only Linux shows that, so elsewhere the answer is no."""
    try:
        mask = re.search(rb"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_bytes())
    except OSError:
        return False
    return bool(mask and int(mask[1], 16) >> (number - 1) & 1)
