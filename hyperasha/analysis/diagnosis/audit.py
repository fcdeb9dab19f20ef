"""Whether the recorded decisions agree with each other, and with the search's limits.

It runs at every `print(result)`, so it only reads the records: it applies no promotion rule and scores no curve.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import combinations, pairwise

from brackets import Judgment, Status, Verdict
from brackets.ladder import reached
from brackets.scores import mean
from hyperasha.analysis.diagnosis.facts import Facts
from hyperasha.analysis.diagnosis.findings import Finding, Severity
from hyperasha.analysis.text import counted
from hyperasha.records import Phase, completed_scores

MOST_LISTED = 20  # violations in the evidence
_AFTER_A_STOP = (Verdict.STOPPED, Verdict.WILDCARD, Verdict.CONTROL)


def findings(facts: Facts) -> Iterator[Finding]:
    if not facts.trials:
        return
    rules = {
        "verdicts": _verdicts(facts),
        "statuses": _statuses(facts),
        "winner": _winner(facts),
        "seeds": _seeds(facts),
        "limits": _limits(facts),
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
            evidence | {"first": broken[:MOST_LISTED]},
            advice="Unless the journal was edited, this is a fault in hyperasha: please report it with journal.jsonl.",
        )
    else:
        message = f"The audit of {counted(verdicts.total(), 'verdict')}, the winner, seeds and limits found no fault."
        yield Finding("audit_passed", Severity.INFO, message, evidence)


def _verdicts(facts: Facts) -> Iterator[str]:
    """A rung takes one score from a trial, no rule undoes a stop, and a paused trial waits for promotion."""
    latest: dict[tuple[int, float], Judgment] = {}
    for judgment in facts.result.judgments:
        trial, rung = key = judgment.trial, judgment.rung
        if earlier := latest.get(key):
            if earlier.score != judgment.score:
                yield f"trial {trial} has two scores at rung {rung:.12g}"
            if earlier.verdict is Verdict.STOPPED and judgment.verdict not in _AFTER_A_STOP:
                yield f"trial {trial} was {judgment.verdict} at rung {rung:.12g} after it had been stopped there"
        latest[key] = judgment
    for record in facts.trials:
        if any(judgment.verdict is Verdict.PAUSED for judgment in record.rungs[:-1]):
            yield f"trial {record.id} went on from a rung that had not promoted it"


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


def _winner(facts: Facts) -> Iterator[str]:
    result, best = facts.result, facts.result.best
    if best is None:
        return
    if best.status in (Status.FAILED, Status.INFEASIBLE):
        yield f"the winner, trial {best.id}, is {best.status}"
    elif result.finalists:
        yield from _retrained_winner(facts)
    elif all(run.phase is Phase.SEARCH for run in facts.runs):  # else an earlier retraining chose it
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
    if estimate and (
        estimate.seeds != len(tests)
        or (estimate.statistic == "mean" and not math.isclose(estimate.mean, mean(tests), abs_tol=1e-12))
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
    used = result.used if len(result.sessions) == 1 else sum(run.resource for run in facts.trainings)
    if not reached(budget, used):
        # A report can land past its rung and use budget that nobody reserved, once per worker and call.
        step = max(b - a for run in facts.runs if run.spans for a, b in pairwise((0, *run.resources, run.resource)))
        # Jobs that are asked for in one tick of the clock look like one worker's, unless they are counted apart.
        together = max(Counter(stretch.start for stretch in facts.stretches).values())
        workers = together + max(stretch.worker for stretch in facts.stretches)
        workers += result.across.runs if result.across else 0  # and so can each run of the winner
        if not reached(budget + step * workers * len(result.sessions), used):
            yield f"{used:.12g} was used of budget={budget:.12g}, which is more than one report per worker too much"
