import io
import re

import pytest

import hyperasha as ha
from hyperasha.execution import progress as display


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def search():
    """A tuner on a clock that the test sets, half way through its budget after 100 seconds."""
    now = [0.0]
    space = {"name\x1b[2J": ["[bold]x[/bold]\x1b]0;title\x07"], "lr": ha.Float(0, 1)}
    tuner = ha.Tuner(space, mode="min", max_resource=10, budget=20, sampler="random", clock=lambda: now[0])

    def advance():
        tuner.tell(tuner.ask(), 10, 0.25)
        now[0] = 100.0

    return tuner, advance, now


def test_a_log_file_gets_few_plain_lines(search, capsys):
    tuner, advance, now = search
    shown = display.choose_display(tuner, progress=True, live=True)
    advance()
    for now[0] in range(100, 3600):
        shown.update()
    shown.close()
    out, err = capsys.readouterr()
    first, *rest = err.splitlines()
    assert "resource 10 of 20" in first and "about 0:01:40 left" in first and "score 0.25" in first
    assert 3 < len(rest) < 12
    assert not out and "\x1b" not in err and "\r" not in err


def test_a_terminal_gets_the_brackets_and_the_users_text_stays_text(search, monkeypatch):
    tuner, advance, _ = search
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "200")
    shown = display.choose_display(tuner, progress=True, live=True)
    advance()
    shown.update()
    written = terminal.getvalue()
    shown.close()
    assert re.findall(r"\x1b\[\?25[hl]", written)[-1].endswith("h")  # the cursor shows
    for text in "grace period", "resource 10 of 20", "leader: trial 0", "[bold]x[/bold]":
        assert text in written
    assert "\x1b[2J" not in written and "\x07" not in written


def test_progress_false_is_silent(search, capsys):
    tuner, advance, _ = search
    shown = display.choose_display(tuner, progress=False, live=True)
    advance()
    shown.update()
    shown.close()
    assert capsys.readouterr() == ("", "")


def test_a_repeated_call_says_that_it_resumes_or_that_nothing_is_trained(tmp_path, capsys):
    def call(n_trials):
        options = {"mode": "min", "max_resource": 1, "pool": ha.InlinePool(), "directory": tmp_path}
        ha.tune(lambda trial: 1, {"x": ha.Float(0, 1)}, n_trials=n_trials, **options)
        return capsys.readouterr().err

    assert "the search of" not in call(2)
    assert "nothing is trained" in call(2)
    assert "resuming the search of 2 trials" in call(3)
