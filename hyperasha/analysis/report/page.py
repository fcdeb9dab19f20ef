"""The report: one HTML file with its scripts, styles and data inside it."""

import json
import os
from collections import Counter
from itertools import filterfalse
from pathlib import Path
from string import Template

from brackets import Status
from hyperasha.analysis.diagnosis import diagnose, is_caution
from hyperasha.analysis.diagnosis.facts import Facts
from hyperasha.analysis.report import markup
from hyperasha.analysis.report.markup import as_html, asset
from hyperasha.analysis.report.panels import LAYOUT, Panel
from hyperasha.analysis.report.pictures import PICTURES, Picture
from hyperasha.analysis.report.table import table
from hyperasha.analysis.snapshot import Snapshot
from hyperasha.analysis.summary import used_text
from hyperasha.analysis.text import counted
from hyperasha.storage.journal import collector_paused
from hyperasha.system.extras import needs

_NO_WARNINGS = '<p class="clear">No warnings. The checks see only the trials that ran, and can miss a fault.</p>'
# The page draws its own legend, with these characters for plotly's marker symbols.
_GLYPHS = {None: "●", "star": "★", "diamond": "◆", "x-thin": "✕"}


def write(result: Snapshot, path: str | os.PathLike[str]) -> Path:
    """Write the report, and return where it is."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be the name of an HTML file, got {path!r}")
    file = Path(path).expanduser()
    # A mistyped path could name the journal or a training script, so only an HTML file is replaced.
    if file.is_dir() or (file.is_file() and file.stat().st_size and file.suffix.lower() not in (".html", ".htm")):
        raise ValueError(f"path must be a new file or an .html file to replace, got {str(path)!r}")
    content = page(result).encode()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return file


@collector_paused()
def page(result: Snapshot) -> str:
    """The whole report."""
    with needs("plot"):
        from plotly.offline import get_plotlyjs

    facts, diagnosis = Facts(result), diagnose(result)
    drawn = {name: picture.draw(facts) for name, picture in PICTURES.items()}
    data = {
        "layout": LAYOUT,
        "panels": {name: list(map(vars, panels)) for name, panels in drawn.items()},
        "table": table(facts),
    }
    cautions = markup.findings(filter(is_caution, diagnosis))
    notes = markup.findings(filterfalse(is_caution, diagnosis))
    return Template(asset("page.html")).substitute(
        name=as_html(result.directory.name if result.directory else "Search"),
        state=_unfinished_badge(facts),
        totals=_totals(facts),
        winner=markup.winner(result),
        findings=(cautions or _NO_WARNINGS) + notes + markup.lessons(result),
        shortlist=markup.shortlist(result),
        pictures="".join(_section(name, PICTURES[name], panels) for name, panels in drawn.items()),
        settings=_settings(result),
        style=asset("summary.css") + asset("page.css"),
        # With no "<" in it, no text in the data can end its script element.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        library=get_plotlyjs(),
        script=asset("table.js") + asset("pictures.js"),
    )


def _unfinished_badge(facts: Facts) -> str:
    if not facts.running:
        return ""
    return f'<span class="unfinished">Unfinished: {counted(facts.running, "run")} in progress or interrupted</span>'


def _totals(facts: Facts) -> str:
    result = facts.result
    statuses = Counter(trial.status for trial in facts.trials)
    minutes, seconds = divmod(round(result.elapsed), 60)
    totals = {
        "trials": f"{len(facts.trials):,}",
        **{str(status): f"{statuses[status]:,}" for status in (Status.COMPLETED, Status.FAILED) if statuses[status]},
        "resource": used_text(result),
        "time": f"{minutes // 60}:{minutes % 60:02}:{seconds:02}",
    }
    return "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in totals.items())


def _settings(result: Snapshot) -> str:
    settings = dict(result.settings)
    space = {f"space[{name!r}]": described for name, described in settings.pop("space").items()}
    return markup.definitions(settings | space)


def _section(name: str, picture: Picture, panels: list[Panel]) -> str:
    """A picture's card, with an empty box for each panel. The script fills a box when it comes into view."""
    legend_items: dict[str, str] = {}
    for trace in (trace for panel in panels for trace in panel.traces):
        style = trace.get("line") or trace["marker"]
        glyph = "━" if "line" in trace else _GLYPHS[style.get("symbol")]
        item = f'<li><i style="color:{style["color"]}">{glyph}</i>{as_html(trace["name"])}</li>'
        legend_items.setdefault(trace["name"], item)
    legend = "".join(legend_items.values())
    boxes = "".join(
        f"<figure>{f'<figcaption>{as_html(panel.title)}</figcaption>' if panel.title else ''}"
        f'<div class="panel" data-picture="{name}" data-index="{i}" style="height:{panel.height}px"></div></figure>'
        for i, panel in enumerate(panels)
    )
    body = f'<ul class="legend">{legend}</ul><div class="panels">{boxes}</div>' if panels else ""
    width = "wide" if picture.wide or not panels else "half"
    return (
        f'<section id="{name}" class="{width}"><h2>{as_html(picture.title)}</h2>'
        f'<p class="note">{as_html(picture.caption if panels else picture.absent)}</p>{body}</section>'
    )
