"""The record of a search, held against the rules that hyperasha promises."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import combinations, pairwise

from brackets import Status, Verdict
from hyperasha.analysis.diagnosis.facts import Facts
from hyperasha.analysis.diagnosis.findings import Finding, Severity, counted
from hyperasha.analysis.diagnosis.replay import TOLERANCE, Replay
from hyperasha.analysis.diagnosis.stats import evenly
from hyperasha.records import Phase, completed_scores

RESCORED = 50  # trials whose scores are worked out again from their curves
SHOWN = 20


def findings(facts: Facts) -> Iterator[Finding]:
    if not facts.trials:
        return
    rules = {
        "rungs": _ladders(facts),
        "promotion": Replay(facts).violations(),
        "reports": _reports(facts),
        "scores": _scores(facts),
        "statuses": _statuses(facts),
        "winner": _winner(facts),
        "seeds": _seeds(facts),
        "limits": _limits(facts),
        "repeats": _repeats(facts),
    }
    broken = [{"rule": rule, "violation": text} for rule, violations in rules.items() for text in violations]
    verdicts = Counter(judgment.verdict for judgment in facts.result.judgments)
    evidence = {
        "verdicts": verdicts.total(),
        "wildcards": verdicts[Verdict.WILDCARD],
        "unaffordable": verdicts[Verdict.UNAFFORDABLE],
        "violations": len(broken),
    }
    if broken:
        yield Finding(
            "audit_failed",
            Severity.ERROR,
            f"The audit found {counted(len(broken), 'violation')} of the rules. First: {broken[0]['violation']}.",
            evidence | {"first": broken[:SHOWN]},
            advice="Unless the journal was edited, this is a fault in hyperasha: please report it with journal.jsonl.",
        )
    else:
        message = f"The audit of {counted(verdicts.total(), 'verdict')}, the winner, seeds and limits found no fault."
        yield Finding("audit_passed", Severity.INFO, message, evidence)


def _ladders(facts: Facts) -> Iterator[str]:
    end = facts.result.max_resource
    for bracket, ladder in enumerate(facts.result.ladders):
        *lower, last = ladder.rungs
        geometric = all(math.isclose(b, a * ladder.eta, rel_tol=TOLERANCE) for a, b in pairwise(lower))
        whole = not lower or lower[-1] < end <= lower[-1] * ladder.eta * (1 + 2 * TOLERANCE)
        if not (geometric and whole and last == end):
            yield f"bracket {bracket} has the rungs {list(ladder.rungs)}, not grace_period * eta**i and max_resource"


def _reports(facts: Facts) -> Iterator[str]:
    """A trial is judged at each rung of its ladder that it reached, in order, on its first report from there on."""
    for trial in facts.trials:
        levels = facts.ladder(trial).rungs
        own = []
        for j in trial.rungs:
            first = bisect_left(trial.resources, j.rung * (1 - TOLERANCE))
            if first == len(trial.resources) and j.verdict is Verdict.COMPLETED:
                continue  # it ended early
            if j.rung >= levels[0]:
                own.append(j.rung)
            if trial.resources[first : first + 1] != (j.resource,):
                yield f"trial {trial.id} was not judged at rung {j.rung:.12g} on its first report from there on"
        reached = [level for level in levels if trial.resources and trial.resources[-1] >= level * (1 - TOLERANCE)]
        # A report that crosses several rungs is not judged above the one that halts it.
        went_on = trial.status in (Status.RUNNING, Status.COMPLETED)
        if own != (reached if went_on else reached[: len(own)]):
            yield f"trial {trial.id} reached the rungs {reached} and was judged at {own}"


def _scores(facts: Facts) -> Iterator[str]:
    if facts.score is None:
        return
    for trial in {trial.id: trial for trial in facts.leaders + evenly(facts.trials, RESCORED)}.values():
        for j in trial.rungs:
            score = facts.score_from_curve(trial, j.resource)
            if score is not None and not math.isclose(score, j.score, rel_tol=TOLERANCE):
                yield f"trial {trial.id} scored {j.score!r} at rung {j.rung:.12g}, where its curve gives {score!r}"


def _statuses(facts: Facts) -> Iterator[str]:
    for trial in facts.trials:
        verdicts = [judgment.verdict for judgment in trial.rungs]
        if trial.status is Status.FAILED and trial.score is not None:
            yield f"trial {trial.id} failed and has a score"
        if (trial.status is Status.COMPLETED) != (Verdict.COMPLETED in verdicts):
            yield f"trial {trial.id} is {trial.status}, which its last rung doesn't bear out"
        # A trial that is judged again may be stopped at a lower rung than its last.
        if verdicts[-1:] == [Verdict.STOPPED] and trial.status not in (Status.STOPPED, Status.FAILED):
            yield f"trial {trial.id} was stopped and is {trial.status}"
        if Verdict.PAUSED in verdicts[:-1]:
            yield f"trial {trial.id} went on from a rung that had not promoted it"


def _winner(facts: Facts) -> Iterator[str]:
    result, best = facts.result, facts.result.best
    if best is None:
        return
    if best.status is Status.FAILED:
        yield f"the winner, trial {best.id}, failed"
    elif result.finalists:
        yield from _retrained_winner(facts)
    elif len(facts.runs) == len(facts.trials):  # else an earlier retraining chose it
        for trial in facts.completed:
            if best.status is not Status.COMPLETED or facts.sign * ((trial.score or 0) - (best.score or 0)) < 0:
                yield f"trial {trial.id} completed and beats the winner, trial {best.id}"
                return


def _retrained_winner(facts: Facts) -> Iterator[str]:
    winner, *others = facts.result.finalists
    settled = not facts.running and (winner.tests or len({len(f.runs) for f in facts.result.finalists}) == 1)
    for rival in others if settled and winner.mean is not None else ():
        merits = [(f.failed, facts.sign * (f.mean or 0)) for f in (rival, winner)]
        if len(rival.runs) == len(winner.runs) and merits[0] < merits[1]:
            yield f"trial {rival.id} beats the winner, trial {winner.id}, on their retraining seeds"
    estimate, tests = facts.result.estimate, completed_scores(winner.tests)
    if estimate and not (
        estimate.seeds == len(tests)
        and math.isclose(estimate.mean, sum(t / len(tests) for t in tests), abs_tol=TOLERANCE * max(map(abs, tests)))
    ):
        yield "the estimate is not the mean over the winner's test seeds"


def _seeds(facts: Facts) -> Iterator[str]:
    seeds = {phase: {run.seed for run in facts.runs if run.phase is phase} for phase in Phase}
    for a, b in combinations(Phase, 2):
        if shared := seeds[a] & seeds[b]:
            yield f"seed {min(shared)} served both to {a} and to {b}"
    for first, second in pairwise(facts.result.finalists):
        if any(a.seed != b.seed for a, b in zip(first.runs, second.runs, strict=False)):
            yield f"trials {first.id} and {second.id} were retrained on different seeds"


def _limits(facts: Facts) -> Iterator[str]:
    result = facts.result
    budget, n_trials = (max(limits[key] or math.inf for _, limits in result.sessions) for key in ("budget", "n_trials"))
    if len(facts.trials) > n_trials:
        yield f"{len(facts.trials)} trials were started, with n_trials={n_trials}"
    # A later call may have been Result.retrain, which is outside the budget.
    used = result.used if len(result.sessions) == 1 else sum(trial.resource for trial in facts.trials)
    if used > budget * (1 + TOLERANCE):
        step = max(b - a for run in facts.runs for a, b in pairwise((0, *run.resources, run.resource)))
        # Jobs that are asked for in one tick of the clock look like one worker's, unless they are counted apart.
        together = max(Counter(stretch.start for stretch in facts.stretches).values())
        workers = together + max(stretch.worker for stretch in facts.stretches)
        if used > (budget + step * workers * len(result.sessions)) * (1 + TOLERANCE):
            yield f"{used:.12g} was used of budget={budget:.12g}, which is more than one report a worker too much"


def _repeats(facts: Facts) -> Iterator[str]:
    """A finite space never repeats a configuration."""
    space = facts.result.settings["space"].values()
    options = [described["options"] for described in space if described["kind"] == "choice"]
    finite = all(described["kind"] == "choice" or described.get("step") for described in space)
    # Objects with the same name, such as lambdas, can't be told apart in a record.
    if not space or not finite or any(len(set(map(repr, own))) < len(own) for own in options):
        return
    first: dict[str, int] = {}
    for trial in facts.trials:
        if (earlier := first.setdefault(repr(trial.config), trial.id)) != trial.id:
            yield f"trial {trial.id} repeats the configuration of trial {earlier}"
