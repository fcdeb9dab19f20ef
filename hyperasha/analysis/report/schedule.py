"""Pictures of the schedule: who survived, which bracket got the resource, and what the workers did."""

from collections import Counter

import numpy as np

from brackets import Status
from hyperasha.analysis.diagnosis.facts import Facts, Stretch
from hyperasha.analysis.diagnosis.stats import evenly
from hyperasha.analysis.report.panels import FAILED, WINNER, Panel, colour_of, lines, log_axis, resource_ticks, titled
from hyperasha.analysis.text import number
from hyperasha.records import TrialRecord

MOST_STEPS = 200
MOST_BARS = 4000


def _name(bracket: int) -> str:
    return f"bracket {bracket}"


def survival(facts: Facts) -> list[Panel]:
    """Survival by rung."""
    result = facts.result
    started = Counter(trial.bracket for trial in facts.trials)
    paths: dict[int, list[tuple[float, int, str]]] = {}
    for row in result.rungs():
        if row.records:
            text = (
                f"{_name(row.bracket)} at {number(row.resource)}: {row.records:,} of {started[row.bracket]:,} trials"
                f"<br>{row.promoted:,} promoted, {row.paused:,} paused, {row.stopped:,} stopped"
            )
            paths.setdefault(row.bracket, []).append((row.resource, row.records, text))
    if not paths:
        return []
    traces = [lines(_name(i), [path], colour_of(i)) | {"mode": "lines+markers"} for i, path in paths.items()]
    counts = [count for path in paths.values() for _, count, _ in path]
    levels = sorted({level for ladder in result.ladders for level in ladder.rungs})
    xaxis = log_axis("rung", levels[0], levels[-1]) | resource_ticks(levels)
    return [Panel("", traces, xaxis, log_axis("trials that reached it", min(counts) / 1.5, max(counts) * 1.5))]


def shares(facts: Facts) -> list[Panel]:
    """The brackets' shares over time."""
    spent = [
        (end, run.bracket or 0, run.resource * share)
        for run in facts.trainings
        for (_, end), share in zip(run.spans, _span_shares(run), strict=True)
        if run.resource
    ]
    if not spent:
        return []
    _, brackets, amounts = map(np.array, zip(*sorted(spent, key=lambda row: row[0]), strict=True))
    places = evenly(range(len(amounts)), MOST_STEPS)
    totals = np.cumsum(amounts)[places]
    traces = []
    for bracket in range(len(facts.result.ladders)):
        own = np.cumsum(amounts * (brackets == bracket))[places]
        pairs = [(total, part / total) for part, total in zip(own.tolist(), totals.tolist(), strict=True) if total]
        path = [(total, share, f"{_name(bracket)}: {share:.0%}") for total, share in [(0, pairs[0][1]), *pairs]]
        style = {"stackgroup": "shares", "fillcolor": _faded(colour_of(bracket))}
        traces.append(lines(_name(bracket), [path], colour_of(bracket), width=1) | style)
    yaxis = titled("share of the resource so far", range=[0, 1], tickformat=".0%")
    return [Panel("", traces, titled("resource used by the search"), yaxis)]


def _span_shares(trial: TrialRecord) -> list[float]:
    """How a trial's resource divides over its spans, taking its speed as even."""
    seconds = [end - start for start, end in trial.spans]
    return [each / sum(seconds) if sum(seconds) else 1 / len(seconds) for each in seconds]


def _faded(colour: str) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},0.55)"


def timeline(facts: Facts) -> list[Panel]:
    """A worker timeline."""
    placed = facts.stretches
    if not placed or not (end := max(stretch.end for stretch in placed)):
        return []
    workers = 1 + max(stretch.worker for stretch in placed)
    unit, size = ("hours", 3600) if end > 3 * 3600 else ("minutes", 60) if end > 300 else ("seconds", 1)
    bars: dict[tuple[int, str, str], list[Stretch]] = {}
    for stretch in _merged(placed, end * workers / MOST_BARS if len(placed) > MOST_BARS else 0):
        bars.setdefault(_bar_style(stretch), []).append(stretch)
    height = min(420, 70 + 26 * workers)
    traces = []
    for (_, name, colour), own in sorted(bars.items()):
        paths = []
        for start, stop, worker, run in own:
            text = f"trial {run.id} ({run.phase}), {run.status}: {number(stop - start)} s"
            gap = min(end / 1000, (stop - start) / 8)  # so that two bars in a row don't look like one
            paths.append([(round(at / size, 6), worker + 1, text) for at in (start, (start + stop) / 2, stop - gap)])
        traces.append(lines(name, paths, colour, width=max(1, 0.7 * (height - 70) / workers)))
    yaxis = titled("worker", range=[workers + 0.6, 0.4], tickvals=evenly(range(1, workers + 1), 16), showgrid=False)
    return [Panel("", traces, titled(unit, range=[0, end / size]), yaxis, height=height)]


def _bar_style(stretch: Stretch) -> tuple[int, str, str]:
    """A bar's place in the legend, its name and its colour."""
    run = stretch.run
    if run.status is Status.FAILED and stretch.end == run.spans[-1][1]:
        return 10**6 + 1, "failed", FAILED
    if run.bracket is None:
        return 10**6, "retraining and test", WINNER
    return run.bracket, _name(run.bracket), colour_of(run.bracket)


def _merged(placed: list[Stretch], shortest: float) -> list[Stretch]:
    """A large search has more bars than pixels, so a worker's consecutive ones are joined up to `shortest` seconds."""
    merged: list[Stretch] = []
    latest: dict[int, int] = {}
    for stretch in placed:
        before = latest.get(stretch.worker)
        if before is not None and stretch.end - merged[before].start < shortest:
            merged[before] = merged[before]._replace(end=stretch.end)
        else:
            latest[stretch.worker] = len(merged)
            merged.append(stretch)
    return merged
