"""The winner, the shortlist and the findings as HTML. It needs no plotly, so a notebook can always show it."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files
from typing import Any

from hyperasha.analysis.diagnosis import Finding, diagnose
from hyperasha.analysis.snapshot import Snapshot
from hyperasha.analysis.summary import headline, shortlist_table, totals
from hyperasha.analysis.text import printable, value_text


def asset(name: str) -> str:
    """A style sheet or script of the package."""
    return files("hyperasha.analysis.report").joinpath("assets", name).read_text(encoding="utf-8")


def text(content: object) -> str:
    """Anything as HTML that shows it and does nothing else."""
    return escape(printable(str(content)))


def exact(value: Any) -> str:
    """A value of a configuration as it would be typed, unrounded."""
    return printable(repr(str(value))[:200]) if isinstance(value, str) else value_text(value)


def winner(result: Snapshot) -> str:
    """The winner's configuration, and how far to trust its score."""
    first, *notes = headline(result)
    best = result.best
    if best is None:
        return f'<p class="verdict">{text(first)}</p>'
    rows = "".join(f"<dt>{text(name)}</dt><dd>{text(exact(value))}</dd>" for name, value in best.config.items())
    label, score, detail = notes[0].split(" ", 2)  # "Score: 0.5 on the one seed ..." or "Estimate: 0.5 (...)"
    notes[0] = detail[1:-1] if detail.startswith("(") else detail
    return (
        f'<p class="verdict">Trial {best.id} <span>{text(label)} {text(score)}</span></p>'
        f'<p class="note">{"<br>".join(map(text, notes))}</p><dl class="config">{rows}</dl>'
    )


def findings(diagnosis: Iterable[Finding]) -> str:
    """A list of findings, each with its advice."""
    items = "".join(
        f'<li class="{finding.severity}"><b>{finding.severity}</b>'
        f"<p>{text(finding.message)} <span>{text(finding.advice)}</span></p></li>"
        for finding in diagnosis
    )
    return f'<ul class="findings">{items}</ul>' if items else ""


def shortlist(result: Snapshot) -> str:
    """The finalists on their retraining seeds, or else the best trials."""
    header, rows = shortlist_table(result)
    if not rows:
        return ""
    head = "".join(f"<th>{text(cell)}</th>" for cell in header)
    body = "".join(f"<tr>{''.join(f'<td>{text(cell)}</td>' for cell in row)}</tr>" for row in rows)
    table = f'<table class="shortlist"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
    return f'<div class="scroll">{table}</div>'


def notebook(result: Snapshot) -> str:
    """What a notebook shows for a result."""
    footer = "<br>".join(map(text, totals(result)))
    parts = [winner(result), findings(diagnose(result).important), shortlist(result), f'<p class="note">{footer}</p>']
    # The two long classes keep Jupyter from reading a pair of dollar signs as TeX.
    classes = "hyperasha tex2jax_ignore mathjax_ignore"
    return f'<style>{asset("summary.css")}</style><div class="{classes}">{"".join(parts)}</div>'
