"""Pictures of scores: over the search, over seeds, over training and over the parameters."""

import math
from itertools import accumulate, islice

import numpy as np

from brackets import Status
from hyperasha.analysis.diagnosis.axes import Axis
from hyperasha.analysis.diagnosis.facts import Facts
from hyperasha.analysis.diagnosis.stats import evenly
from hyperasha.analysis.report.panels import (
    BLUE,
    FAILED,
    INK,
    MUTED,
    PALE,
    WINNER,
    Data,
    Panel,
    dots,
    escaped,
    lines,
    log_axis,
    resource_ticks,
    score_axis,
    titled,
)
from hyperasha.analysis.text import config_text, counted, interval_text, number
from hyperasha.records import Estimate, TrialRecord, completed_scores

# A browser gets slow with more than these, and the picture no clearer.
MOST_CURVES = 150  # per bracket
MOST_POINTS = 100  # per curve
MOST_DOTS = 600  # per trace

_Points = list[tuple[float, float, str]]  # each one's x, y and hover text


def _score_title(facts: Facts) -> str:
    return f"score ({'lower' if facts.sign == 1 else 'higher'} is better)"


def _hover_text(trial: TrialRecord) -> str:
    return f"trial {trial.id}: {number(trial.score)} at {number(trial.resource)}, {trial.status}"


def _sample(ranked: list[TrialRecord], most: int) -> list[TrialRecord]:
    """The best trials, and an even sample of the others."""
    return ranked[: most // 5] + evenly(ranked[most // 5 :], most - most // 5)


def _winner_star(x: float, y: float, winner: TrialRecord) -> Data:
    settings = "".join(f"<br>{escaped(config_text(dict([pair])))}" for pair in islice(winner.config.items(), 12))
    point = (x, y, _hover_text(winner) + settings)
    return dots("winner", [point], WINNER, size=14, symbol="star", line={"color": "white", "width": 1})


def progress(facts: Facts) -> list[Panel]:
    """Best score against resource."""
    done = sorted(facts.completed, key=lambda trial: trial.used_after)
    best = facts.result.best
    if not done or best is None:
        return []
    scores = completed_scores(done)
    best_so_far = list(accumulate(scores, min if facts.sign == 1 else max))
    improved = [i for i, score in enumerate(best_so_far) if not i or score != best_so_far[i - 1]]
    steps = [(done[i].used_after, best_so_far[i], _hover_text(done[i])) for i in improved]
    shown = _sample(facts.completed, MOST_DOTS)
    traces = [
        dots("completed", [(trial.used_after, trial.score, _hover_text(trial)) for trial in shown], BLUE, opacity=0.35),
        lines("best so far", [[*steps, (facts.result.used, best_so_far[-1], "")]], BLUE, shape="hv"),
        _winner_star(best.used_after, best.score or 0, best),
    ]
    keep = [best_so_far[0], best.score or 0]
    if estimate := facts.result.estimate:
        traces.append(_interval("test estimate", facts.result.used, estimate, INK))
        keep += [estimate.low, estimate.high] if estimate.seeds > 2 else [estimate.mean]
    xaxis = titled("total resource used", rangemode="tozero")
    return [Panel("", traces, xaxis, score_axis(_score_title(facts), scores, facts.sign, keep))]


def _interval(name: str, x: float, estimate: Estimate, colour: str) -> Data:
    seeds = counted(estimate.seeds, "seed")
    text = f"{estimate.statistic} {number(estimate.mean)} on {seeds}<br>95% interval {interval_text(estimate)}"
    trace = dots(name, [(x, estimate.mean, text)], colour, size=10, symbol="diamond")
    if math.isfinite(margin := estimate.high - estimate.mean):
        trace["error_y"] = {"type": "data", "array": [margin], "color": colour, "thickness": 1.5, "width": 4}
        trace["error_y"]["arrayminus"] = [estimate.mean - estimate.low]
    return trace


def finalists(facts: Facts) -> list[Panel]:
    """Finalists' seeds with intervals."""
    result = facts.result
    columns = [
        (str(f.id), f.runs, f.interval, *(("mean, 95% interval", BLUE) if place else ("winner", WINNER)))
        for place, f in enumerate(result.finalists)
        if f.runs
    ]
    if result.finalists and (tests := result.finalists[0].tests):
        columns.insert(0, (f"{result.finalists[0].id}<br>test", tests, result.estimate, "test estimate", INK))
    if not columns:
        return []
    seeds, intervals, labels = [], [], []
    for x, (label, runs, estimate, name, colour) in enumerate(columns):
        done = [run for run in runs if run.status is Status.COMPLETED]
        seeds += [(x - 0.18, run.score, f"seed {run.seed}: {number(run.score)}") for run in done]
        failed = sum(run.status is Status.FAILED for run in runs)
        labels.append(f"{label}<br>{failed} failed" if failed else label)
        if estimate:
            intervals.append(_interval(name, x + 0.06, estimate, colour))
    xaxis = titled("trial", tickvals=list(range(len(labels))), ticktext=labels, range=[-0.6, len(labels) - 0.4])
    yaxis = titled(_score_title(facts))
    # The interval of two seeds is so wide that it would flatten the picture, so the axis opens on the seeds.
    scores = [score or 0 for _, score, _ in seeds]
    if scores and 0 < (spread := max(scores) - min(scores)) < 1e300:
        if (estimate := result.estimate) and estimate.seeds > 2:
            scores += [estimate.low, estimate.high]
        yaxis["range"] = [min(scores) - spread / 2, max(scores) + spread / 2]
    return [Panel("", [dots("one seed", seeds, MUTED, opacity=0.6), *intervals], xaxis | {"showgrid": False}, yaxis)]


def curves(facts: Facts) -> list[Panel]:
    """Learning curves by bracket, with the rungs marked."""
    result = facts.result
    reported = [trial for trial in facts.best_first if trial.values]
    if not reported:
        return []
    shown = {
        bracket: _sample([trial for trial in reported if trial.bracket == bracket], MOST_CURVES)
        for bracket in range(len(result.ladders))
    }
    paths = {trial.id: _path(trial) for trials in shown.values() for trial in trials}
    # Long curves have most of the points and would set the axis alone, so each curve counts with four at most.
    values = [value for path in paths.values() for _, value, _ in evenly(path, 4)]
    keep = [value for _, value, _ in paths.get(result.best.id, [])[-1:]] if result.best else []
    yaxis = score_axis("reported value", values, facts.sign, keep)
    grace = min(ladder.rungs[0] for ladder in result.ladders)
    first = max(min([path[0][0] for path in paths.values() if path] + [grace]), grace / 10)
    last = max(result.max_resource, *(trial.resource for trial in reported))
    xaxis = log_axis("resource", first, last) if last >= 8 * first else titled("resource", range=[0, last * 1.04])
    panels = []
    for bracket, ladder in enumerate(result.ladders):
        marks = [
            {"type": "line", "x0": at, "x1": at, "y0": 0, "y1": 1, "xref": "x", "yref": "y domain", "layer": "below"}
            | {"line": {"color": MUTED, "width": 1, "dash": "dot"}}
            for at in ladder.rungs
        ]
        own_axis = xaxis | resource_ticks(ladder.rungs) | {"showgrid": False}
        total = sum(trial.bracket == bracket for trial in reported)
        count = counted(total, "trial") if total == len(shown[bracket]) else f"{MOST_CURVES} of {total:,} trials"
        title = f"Bracket {bracket}: grace period {number(ladder.rungs[0])}, {count}"
        panels.append(Panel(title, _curve_traces(facts, shown[bracket], paths), own_axis, yaxis, marks, 260))
    return panels


def _path(trial: TrialRecord) -> _Points:
    places = evenly(range(len(trial.values)), MOST_POINTS)
    return [(trial.resources[i], trial.values[i], f"trial {trial.id}") for i in places if trial.resources[i]]


def _curve_traces(facts: Facts, trials: list[TrialRecord], paths: dict[int, _Points]) -> list[Data]:
    def having(*statuses: Status) -> list[TrialRecord]:
        return [trial for trial in trials if trial.status in statuses]

    groups = [  # name, colour, width, opacity, trials
        ("stopped or paused", PALE, 1, 1, having(Status.STOPPED, Status.PAUSED)),
        ("infeasible", MUTED, 1, 0.55, having(Status.INFEASIBLE)),
        ("failed", FAILED, 1, 0.55, having(Status.FAILED)),
        ("completed", BLUE, 1.2, 0.55, having(Status.COMPLETED)),
        ("running", "#0ca678", 1.5, 1, having(Status.RUNNING)),
        ("winner", WINNER, 2.5, 1, [trial for trial in trials if trial is facts.result.best]),
    ]
    traces = []
    for name, colour, width, opacity, members in groups:
        if drawn := [trial for trial in members if paths[trial.id]]:
            style = {"opacity": opacity}
            traces.append(lines(name, [paths[trial.id] for trial in drawn], colour, width=width) | style)
            # A trial that stopped at its first report has no line to show.
            ends = [(*paths[trial.id][-1][:2], _hover_text(trial)) for trial in drawn]
            traces.append(dots(name, ends, colour, size=3 + width) | style)
    return traces


def parameters(facts: Facts) -> list[Panel]:
    """Score against each parameter."""
    best = facts.result.best
    if best is None:
        return []
    # Beyond ten parameters, the panels share the dots of ten.
    most = max(100, MOST_DOTS * 10 // max(10, len(facts.axes)))
    completed, others = _sample(facts.completed, most), _sample(facts.ranked[len(facts.completed) :], most)
    failed = evenly([trial for trial in facts.trials if trial.status is Status.FAILED], most // 6)
    scores = [trial.score or 0 for trial in (*completed, *others)]
    yaxis = score_axis("score", scores, facts.sign, [best.score or 0])
    # A failure has no score, so it is drawn on the worst edge of the picture.
    worst = facts.sign * max(facts.sign * score for score in scores)
    if "range" in yaxis:
        good, bad = yaxis["range"][:: facts.sign]
        worst = bad - (bad - good) / 40
        worst = 10**worst if yaxis.get("type") == "log" else worst
    jitter = np.random.default_rng(0).uniform(-0.22, 0.22, len(facts.trials))  # spreads the dots of one label

    def points(axis: Axis, trials: list[TrialRecord]) -> _Points:
        found = []
        for trial in trials:
            row = facts.row_of[trial.id]
            if not math.isnan(value := float(axis.values[row])):
                x = value + float(jitter[row]) if axis.labels else value
                y = worst if trial.score is None else trial.score
                found.append((x, y, f"{_hover_text(trial)}<br>{escaped(axis.text(value))}"))
        return found

    panels = []
    for axis in facts.axes:
        traces = [
            dots("not completed", points(axis, others), PALE, size=5, opacity=0.8),
            dots("failed", points(axis, failed), FAILED, symbol="x-thin", line={"color": FAILED, "width": 1.2}),
            dots("completed", points(axis, completed), BLUE, opacity=0.65),
            *(_winner_star(x, y, best) for x, y, _ in points(axis, [best])),
        ]
        drawn = [trace for trace in traces if trace["x"]]
        panels.append(Panel(axis.name, drawn, _parameter_axis(axis), yaxis, height=210))
    return panels


def _parameter_axis(axis: Axis) -> Data:
    seen = np.unique(axis.values[~np.isnan(axis.values)]).tolist()
    if not axis.labels and not (axis.grid and len(seen) <= 8):
        return log_axis("", seen[0], seen[-1]) if axis.log else {}
    ticks = evenly(seen, 12)
    texts = [text if len(text := axis.text(tick)) <= 16 else f"{text[:15]}…" for tick in ticks]
    return {"type": "log" if axis.log else "linear", "tickvals": ticks, "ticktext": list(map(escaped, texts))}
