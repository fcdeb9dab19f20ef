"""The subcommand `compare`: runs side by side at equal resource."""

from argparse import Namespace

from brackets import Status
from hyperasha.analysis import export
from hyperasha.analysis.text import interval_text, number, table
from hyperasha.api import load
from hyperasha.cli.console import note, show, show_json
from hyperasha.result import Result

_SHARES = (0.25, 0.5, 0.75, 1)  # of the resource, at which the runs are compared


def compare(args: Namespace) -> None:
    """Print each run's best score at the same amounts of total resource."""
    names = list(map(str, args.directories))
    if len(names) < 2:
        raise ValueError(f"compare needs at least two run folders, got {names[0]!r}")
    results = list(map(load, names))
    _check_comparable(names, results)
    least, shortest = min(zip((result.used for result in results), names, strict=True))
    if args.at is not None and args.at > least:
        raise ValueError(f"--at must be at most {least}, which is all that {shortest!r} used, got {args.at}")
    marks = [share * (args.at or least) for share in _SHARES]
    improvements = [_improvements(result) for result in results]
    scores = [[next((s for used, s in reversed(own) if used <= mark), None) for mark in marks] for own in improvements]
    sign = results[0].sign
    target = max((own[-1] for own in scores if own[-1] is not None), key=lambda score: sign * score, default=None)
    needed = [
        next((u for u, s in own if target is not None and sign * s <= sign * target), None) for own in improvements
    ]
    if args.json:
        runs = [
            export.overview(result) | {"scores": own, "resource_to_target": cost}
            for result, own, cost in zip(results, scores, needed, strict=True)
        ]
        show_json({"mode": results[0].mode, "resources": marks, "target": target, "runs": runs})
        return
    rows = [[*map(number, own), number(cost), name] for own, cost, name in zip(scores, needed, names, strict=True)]
    endings = [[*_ending(result), name] for result, name in zip(results, names, strict=True)]
    lines = [
        f"Best fully trained score by total resource ({'lower' if sign == 1 else 'higher'} is better)",
        *table([*(f"at {number(mark)}" for mark in marks), f"resource to reach {number(target)}", "run"], rows, 1),
        "Each is a single seed's score, picked as the best of many, so it flatters its run.",
        "",
        "At the end of each run",
        *table(["trials", "resource", "winner", "estimate", "95% interval", "run"], endings, 1),
    ]
    if not all(result.estimate for result in results):
        lines.append("For an estimate from fresh seeds: hyperasha retrain DIR")
    show("\n".join(lines))


def _check_comparable(names: list[str], results: list[Result]) -> None:
    for name, result in zip(names, results, strict=True):
        given, first_given = (one.across and one.across.normalize for one in (result, results[0]))
        if given != first_given or (len(result.scales) > 1 and not given):
            raise ValueError(
                f"{name!r} has scales of its own; to compare runs across tasks, give each the same normalize"
            )
    for name, result in zip(names[1:], results[1:], strict=True):
        for key in ("mode", "max_resource", "score"):
            first, other = results[0].settings[key], result.settings[key]
            if first != other:
                problem = f"{key} is {first!r} in {names[0]!r} and {other!r} in {name!r}"
                if key == "mode":
                    raise ValueError(f"these runs don't compare: {problem}")
                note(f"their scores measure different things: {problem}")


def _improvements(result: Result) -> list[tuple[float, float]]:
    """Each new best score of a completed trial, with the total resource used by then."""
    sign, found = result.sign, list[tuple[float, float]]()
    for trial in sorted(result.trials, key=lambda trial: trial.used_after):
        score = trial.score if trial.status is Status.COMPLETED else None
        if score is not None and (not found or sign * score < sign * found[-1][1]):
            found.append((trial.used_after, score))
    return found


def _ending(result: Result) -> list[object]:
    winner = f"trial {result.best.id}" if result.best else "-"
    estimate = number(result.estimate.mean if result.estimate else None)
    return [len(result.trials), number(result.used), winner, estimate, interval_text(result.estimate)]
