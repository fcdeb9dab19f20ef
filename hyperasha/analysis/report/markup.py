"""The winner, the shortlist and the findings as HTML. It needs no plotly, so a notebook can always show it."""

from collections.abc import Iterable, Mapping
from html import escape
from importlib.resources import files
from typing import Any

from hyperasha.analysis import summary
from hyperasha.analysis.diagnosis import Finding, cautions
from hyperasha.analysis.learned import learned
from hyperasha.analysis.snapshot import Snapshot
from hyperasha.analysis.tasks import by_task
from hyperasha.analysis.text import Table, printable, value_text


def asset(name: str) -> str:
    """A style sheet or script of the package."""
    return files("hyperasha.analysis.report").joinpath("assets", name).read_text(encoding="utf-8")


def as_html(content: object) -> str:
    """Anything as HTML that shows it and does nothing else."""
    return escape(printable(str(content)))


def definitions(values: Mapping[str, object]) -> str:
    """Names and their values, as the inside of a `dl` element."""
    return "".join(f"<dt>{as_html(name)}</dt><dd>{as_html(value)}</dd>" for name, value in values.items())


def _as_typed(value: Any) -> str:
    """A value of a configuration as it would be typed, unrounded."""
    return printable(repr(str(value))[:200]) if isinstance(value, str) else value_text(value)


def winner(result: Snapshot) -> str:
    """The winner's configuration, and how far to trust its score."""
    if (best := result.best) is None:
        return f'<p class="verdict">{as_html(summary.no_winner(result))}</p>'
    rows = definitions({name: _as_typed(value) for name, value in best.config.items()})
    label, score, basis = summary.winner_score(result, best)
    notes = [basis, *summary.winner_doubts(result, best)]
    return (
        f'<p class="verdict">Trial {best.id} <span>{label}: {score}</span></p>'
        f'<p class="note">{"<br>".join(map(as_html, notes))}</p><dl class="config">{rows}</dl>'
    )


def findings(diagnosis: Iterable[Finding]) -> str:
    """A list of findings, each with its advice."""
    items = "".join(
        f'<li class="{finding.severity}"><b>{finding.severity}</b>'
        f"<p>{as_html(finding.message)} <span>{as_html(finding.advice)}</span></p></li>"
        for finding in diagnosis
    )
    return f'<ul class="findings">{items}</ul>' if items else ""


def lessons(result: Snapshot) -> str:
    """What the search learned about its rungs."""
    sentences = "<br>".join(map(as_html, learned(result)))
    return sentences and f'<p class="note">{sentences}</p>'


def shortlist(result: Snapshot) -> str:
    """The finalists on their retraining seeds, or else the best trials; and the winner task by task."""
    tasks = by_task(result)
    return _table(summary.shortlist(result)) + (
        f'<p class="note">{tasks.title}</p>{_table(tasks)}' if tasks.rows else ""
    )


def _table(shown: Table) -> str:
    _, header, rows, _ = shown
    if not rows:
        return ""
    head = "".join(f"<th>{as_html(cell)}</th>" for cell in header)
    body = "".join(f"<tr>{''.join(f'<td>{as_html(cell)}</td>' for cell in row)}</tr>" for row in rows)
    table = f'<table class="shortlist"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
    return f'<div class="scroll">{table}</div>'


def notebook(result: Snapshot) -> str:
    """What a notebook shows for a result."""
    footer = "<br>".join(map(as_html, summary.totals(result)))
    parts = [
        winner(result),
        findings(cautions(result)),
        shortlist(result),
        f'<p class="note">{footer}</p>',
        lessons(result),
    ]
    # The two long classes keep Jupyter from reading a pair of dollar signs as TeX.
    classes = "hyperasha tex2jax_ignore mathjax_ignore"
    return f'<style>{asset("summary.css")}</style><div class="{classes}">{"".join(parts)}</div>'
