"""The pictures as plotly figures."""

import math
from typing import Any

from brackets.checks import one_of
from hyperasha.analysis.diagnosis.facts import Facts
from hyperasha.analysis.report.panels import INK, LAYOUT, Data, Panel, escaped
from hyperasha.analysis.report.pictures import PICTURES, Picture
from hyperasha.analysis.snapshot import Snapshot
from hyperasha.system.extras import needs

COLUMNS = 3
ROW_GAP = 90  # pixels, for an axis title and the next row's heading


def figure(result: Snapshot, name: str) -> Any:
    """One picture."""
    picture = PICTURES[one_of("name", name, PICTURES)]
    return _figure(picture, Facts(result))


def figures(result: Snapshot) -> dict[str, Any]:
    """Every picture, by name."""
    facts = Facts(result)
    return {name: _figure(picture, facts) for name, picture in PICTURES.items()}


def _figure(picture: Picture, facts: Facts) -> Any:
    with needs("plot"):
        from plotly.graph_objects import Figure

    layout = LAYOUT | {"template": "none", "title": {"text": picture.title, "font": {"color": INK}, "x": 0.02}}
    if not (panels := picture.draw(facts)):
        note = {"text": picture.absent, "showarrow": False, "xref": "paper", "yref": "paper"}
        hidden = {"visible": False}
        return Figure([], layout | {"annotations": [note], "xaxis": hidden, "yaxis": hidden, "height": 200})
    traces, grid = _side_by_side(panels)
    return Figure(traces, layout | grid)


def _side_by_side(panels: list[Panel]) -> tuple[list[Data], Data]:
    """The panels in a grid, with one legend. `make_subplots` would take a minute over a hundred of them."""
    rows = math.ceil(len(panels) / COLUMNS)
    columns = math.ceil(len(panels) / rows)
    inner = panels[0].height - 50
    height = rows * (inner + ROW_GAP) - ROW_GAP
    margin = {"t": 80, "b": 60, "l": 70, "r": 20}
    layout: Data = {"height": height + margin["t"] + margin["b"], "margin": margin, "shapes": [], "annotations": []}
    traces, in_legend = [], set()
    for i, panel in enumerate(panels):
        row, column = divmod(i, columns)
        suffix = str(i + 1) if i else ""  # plotly names its axes x, x2, x3 and so on
        x, y = f"x{suffix}", f"y{suffix}"
        left, top = column / columns, 1 - row * (inner + ROW_GAP) / height
        right, bottom = left + 1 / columns - 0.05 * (columns > 1), max(0, top - inner / height)
        layout[f"xaxis{suffix}"] = panel.xaxis | {"anchor": y, "domain": [left, right]}
        layout[f"yaxis{suffix}"] = panel.yaxis | {"anchor": x, "domain": [bottom, top]}
        if column:
            layout[f"yaxis{suffix}"]["title"] = None
        layout["shapes"] += [shape | {"xref": x, "yref": f"{y} domain"} for shape in panel.shapes]
        heading = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0, "y": 1, "xanchor": "left", "yanchor": "bottom"}
        if panel.title:
            layout["annotations"].append(heading | {"text": escaped(panel.title), "showarrow": False})
        for trace in panel.traces:
            name = trace["name"]
            traces.append(trace | {"xaxis": x, "yaxis": y, "legendgroup": name, "showlegend": name not in in_legend})
            in_legend.add(name)
    return traces, layout
