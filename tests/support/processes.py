"""Helpers for tests that start and kill real processes."""

import contextlib
import subprocess
import sys
import textwrap
from pathlib import Path

from benchmarks.chaos import alive, wait_until

SLEEPER = [sys.executable, "-I", "-S", "-c", "import time; time.sleep(120)"]


def wait_until_gone(processes):
    wait_until(lambda: not any(map(alive, processes)), seconds=20)


def first_time(flag: Path) -> bool:
    """True for exactly one caller among all processes."""
    try:
        flag.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def note(path: Path, *words) -> None:
    """Append one line, from any process."""
    with path.open("a") as file:
        file.write(" ".join(map(str, words)) + "\n")


def notes(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


@contextlib.contextmanager
def script(folder: Path, source: str, **options):
    """Run Python source as a user's script in `folder`, and kill it on the way out."""
    path = folder / "script.py"
    path.write_text(textwrap.dedent(source))
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen([sys.executable, path], cwd=folder, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def run_script(folder: Path, source: str) -> tuple[str, str]:
    """Run a script that must succeed, and return its stdout and stderr."""
    with script(folder, source) as process:
        out, err = process.communicate(timeout=120)
    assert process.returncode == 0, err
    return out, err
