"""Fixtures for tests that run the command line."""

import json
import subprocess
import sys
import textwrap
from typing import NamedTuple

import pytest

from hyperasha.cli import main


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Run the command line in tmp_path, and forget the modules that it imported from there."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def call(*words, code=0):
        capfd.readouterr()
        try:
            actual = main(list(map(str, words)))
        except SystemExit as exit:
            actual = exit.code
        outcome = Outcome(actual, *capfd.readouterr())
        assert outcome.code == code, outcome.err
        return outcome

    yield call
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip())
        return path

    return write


@pytest.fixture
def launch(tmp_path):
    """Start the command line as a process of its own."""
    started = []

    def launch(*words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        started.append(subprocess.Popen([sys.executable, "-m", "hyperasha", *words], cwd=tmp_path, **options))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.communicate()
