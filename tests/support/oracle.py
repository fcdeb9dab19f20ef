"""The scheduler's rules, stated a second time, so that a test can hold any search against them.

It reads only a `Result`'s public data, and shares no promotion rule or rung table with `brackets`, so that a fault
there can't vouch for itself. What the users' audit checks (statuses, winner, seeds, limits) is not repeated here.
"""

import math
from bisect import bisect_left, insort
from collections import defaultdict
from itertools import pairwise

import hyperasha as ha
from brackets.scores import BUILT_IN, Curve
from hyperasha import Status, Verdict

TOLERANCE = 1e-9
WAITING = (Verdict.PAUSED, Verdict.UNAFFORDABLE)


def violations(result: ha.Result, since: int = 0) -> list[str]:
    """Each broken rule as "rule: what happened", the audit's included. An honest search has none.

    Where a call has voided some judgments, the verdicts before it can't be replayed: pass their number as `since`.
    """
    rules = {
        "ladders": _ladders(result),
        "promotion": _Replay(result).violations(since),
        "reports": _reports(result),
        "scores": _scores(result),
        "repeats": _repeats(result),
    }
    found = [f"{rule}: {text}" for rule, texts in rules.items() for text in texts]
    audit = [
        row for finding in result.diagnose() if finding.code == "audit_failed" for row in finding.evidence["first"]
    ]
    return found + [f"{row['rule']}: {row['violation']}" for row in audit]


def broken_rules(result: ha.Result) -> set[str]:
    """The names of the rules that `violations` finds broken."""
    return {violation.partition(":")[0] for violation in violations(result)}


def _reached(resource, level):
    return resource >= level * (1 - TOLERANCE)


def _first_report_from(trial, level):
    return bisect_left(trial.resources, level * (1 - TOLERANCE))


def _ladders(result):
    end = result.max_resource
    for bracket, ladder in enumerate(result.ladders):
        *lower, last = ladder.rungs
        geometric = all(math.isclose(b, a * ladder.eta, rel_tol=TOLERANCE) for a, b in pairwise(lower))
        no_rung_missing = not lower or lower[-1] < end <= lower[-1] * ladder.eta * (1 + 2 * TOLERANCE)
        if not (geometric and no_rung_missing and last == end):
            yield f"bracket {bracket} has the rungs {list(ladder.rungs)}, not grace_period * eta**i and max_resource"


def _reports(result):
    """A trial is judged at each rung of its ladder that it reached, in order, on its first report from there on."""
    for trial in result.trials:
        levels = result.ladders[trial.bracket or 0].rungs
        judged = []
        for j in trial.rungs:
            first = _first_report_from(trial, j.rung)
            if first == len(trial.resources) and j.verdict is Verdict.COMPLETED:
                continue  # it ended early
            if j.rung >= levels[0]:
                judged.append(j.rung)
            if trial.resources[first : first + 1] != (j.resource,):
                yield f"trial {trial.id} was not judged at rung {j.rung:.12g} on its first report from there on"
        due = [level for level in levels if trial.resources and _reached(trial.resources[-1], level)]
        # A report that crosses several rungs is not judged above the one that halts it.
        went_on = trial.status in (Status.RUNNING, Status.COMPLETED)
        only_returned = [j.verdict for j in trial.rungs] == [Verdict.COMPLETED] and len(trial.resources) == 1
        if not only_returned and judged != (due if went_on else due[: len(judged)]):
            yield f"trial {trial.id} reached the rungs {due} and was judged at {judged}"


def _scores(result):
    """Each judgment's score follows from the reports up to there. A user's function is not stored, so it is skipped."""
    settings = dict(result.settings["score"])
    name = settings.pop("name")
    if name not in BUILT_IN:
        return
    score = BUILT_IN[name](**settings)
    for trial in result.trials:
        for j in trial.rungs:
            count = _first_report_from(trial, j.resource) + 1
            if count > len(trial.resources):
                continue
            resources = trial.resources[:count]
            samples = {i: trial.samples[at] for i, at in enumerate(resources) if at in trial.samples}
            expected = score.of(Curve(resources, list(trial.values[:count]), samples), result.sign)
            if j.basis and name != "Forecast":
                yield f"trial {trial.id} was ranked by a forecast, though the score is {name}"
            if not math.isclose(expected, j.score, rel_tol=TOLERANCE):
                yield f"trial {trial.id} scored {j.score!r} at rung {j.rung:.12g}, where its curve gives {expected!r}"


def _repeats(result):
    """A finite space never repeats a configuration."""
    space = result.settings["space"].values()
    options = [described["options"] for described in space if described["kind"] == "choice"]
    finite = all(described["kind"] == "choice" or described.get("step") for described in space)
    # Objects with the same name, such as lambdas, can't be told apart in a record.
    if not space or not finite or any(len(set(map(repr, own))) < len(own) for own in options):
        return
    first = {}
    for trial in result.trials:
        if (earlier := first.setdefault(repr(trial.config), trial.id)) != trial.id:
            yield f"trial {trial.id} repeats the configuration of trial {earlier}"


class _Rung:
    """One rung table as it fills."""

    def __init__(self, eta, schedule):
        self.eta, self.spare_places = eta, 0
        self.keep_ties = schedule["ties"] == "keep"
        self.min_size = schedule["min_rung_size"] or math.ceil(eta)
        self.keys = {}  # by trial: its forecast loss, then its order of arrival
        self.sorted_keys = []
        self.curves = {}  # by trial: its loss and its trend
        self.weight, self.most_gain = 1, math.inf
        self.paused = set()
        self.shares_ties = schedule["ties"] == "share"
        self.verdicts = {}  # the latest, by trial

    def has_place_for_tie(self, trial):
        """Whether a newcomer ties with the cutoff of the others, of whom fewer than 1/eta have passed."""
        others = [key for key in self.sorted_keys if key != self.keys[trial]]
        judged = [verdict for other, verdict in self.verdicts.items() if other != trial and verdict != "exempt"]
        passed = sum(verdict not in (*WAITING, Verdict.STOPPED) for verdict in judged)
        ties = others and others[: max(1, self.places(len(others)))][-1][0] == self.loss(trial)
        return self.shares_ties and ties and passed < self.places(len(judged) + 1)

    def forecast(self, loss, trend):
        return loss + max(self.weight * trend, -self.most_gain) if trend else loss

    def go_by(self, lesson):
        self.eta, self.weight, self.spare_places = lesson.eta or self.eta, lesson.weight, lesson.spare_places
        self.most_gain = math.inf if lesson.most_gain is None else lesson.most_gain
        self.keys = {trial: (self.forecast(*self.curves[trial]), key[1]) for trial, key in self.keys.items()}
        self.sorted_keys = sorted(self.keys.values())

    def arrive(self, trial, loss, trend):
        self.curves[trial] = loss, trend
        self.keys[trial] = self.forecast(loss, trend), len(self.keys)
        insort(self.sorted_keys, self.keys[trial])

    def loss(self, trial):
        return self.keys[trial][0]

    def count_better(self, trial):
        return bisect_left(self.sorted_keys, (self.loss(trial),) if self.keep_ties else self.keys[trial])

    def places(self, count):
        return math.floor(count / self.eta * (1 + TOLERANCE)) + self.spare_places

    @property
    def thin(self):
        return len(self.keys) < self.min_size


class _Replay:
    """Walks through the verdicts in the order in which they were given."""

    def __init__(self, result):
        self.result = result
        schedule = result.settings["schedule"]
        self.promotion = schedule["promotion"]
        self.trials = {trial.id: trial for trial in result.trials}
        self.rungs = {
            (ladder.group, level): _Rung(ladder.eta, schedule) for ladder in result.ladders for level in ladder.rungs
        }
        self.verdicts = {}  # the latest, by trial and level
        self.halted = set()
        self.unopposed = defaultdict(dict)  # by trial and level: the rungs that must judge it again
        self.cohorts = defaultdict(set)  # by bracket and level: the trials that wait at a barrier
        self.goes_on = {}  # by trial and level: whether a member of a halved cohort should be promoted

    def violations(self, since):
        history = list(reversed(self.result.lesson_history))
        for place, j in enumerate(self.result.judgments):
            while history and history[-1][0] == place:
                yield from self._learn(history.pop()[1])
            ladder = self.result.ladders[self.trials[j.trial].bracket or 0]
            rung = self.rungs[ladder.group, j.rung]
            before = self.verdicts.get((j.trial, j.rung))
            if before is None:
                rung.arrive(j.trial, self.result.sign * j.score, j.basis[1] if j.basis else 0)
                if j.key != rung.loss(j.trial):
                    yield f"trial {j.trial} has the key {j.key} at rung {j.rung:.12g}, not {rung.loss(j.trial)}"
            self.unopposed[j.trial].pop(j.rung, None)
            rung.paused.discard(j.trial)
            self.verdicts[j.trial, j.rung] = rung.verdicts[j.trial] = j.verdict
            if (fault := self._fault(j, before, rung, ladder.rungs)) and place >= since:
                yield f"trial {j.trial} was {j.verdict} at rung {j.rung:.12g} {fault}"
            if j.verdict in (*WAITING, Verdict.STOPPED):
                self.halted.add(j.trial)
                self.unopposed[j.trial].clear()

    def _learn(self, lessons):
        schedule = self.result.settings["schedule"]
        classic = schedule["brackets"] or schedule["reduction_factor"] or schedule["allocation"] != "adaptive"
        for lesson in lessons:
            if self.promotion == "sync" or (classic and (lesson.eta or lesson.spare_places)):
                yield f"{lesson} overrules the schedule"
            if rung := self.rungs.get((lesson.group, lesson.level)):
                rung.go_by(lesson)

    def _fault(self, j, before, rung, levels):
        if self.result.sign * j.score != rung.curves[j.trial][0]:
            return "with a score other than the one first taken there"
        if (j.verdict is Verdict.COMPLETED) != (j.rung == levels[-1]):
            return "though only the last rung completes a trial, and it always does"
        if j.verdict is Verdict.COMPLETED:
            return None
        fully_trained = _reached(j.resource, levels[-1])
        exempt = j.rung < levels[0] or fully_trained
        if (j.verdict is Verdict.EXEMPT) != exempt:
            return "though it could not be judged there" if exempt else "though its grace period was over"
        if before is None and j.trial not in self.halted and not fully_trained:
            for level, lower in self.unopposed[j.trial].items():
                if not lower.thin:
                    return f"without being judged again at {level:.12g}, which had filled"
        if j.verdict in (Verdict.EXEMPT, Verdict.WILDCARD, Verdict.CONTROL):
            return None
        if before is Verdict.STOPPED:
            return "after it had been stopped"
        return (self._synchronous if self.promotion == "sync" else self._asynchronous)(j, before, rung)

    def _asynchronous(self, j, before, rung):
        if j.verdict is Verdict.STOPPED and before in WAITING:
            return None  # its checkpoint was dropped
        better, places = rung.count_better(j.trial), rung.places(len(rung.keys))
        passes_stop_rule, passes_pause_rule = rung.thin or better < max(1, places), better < places
        passes_stop_rule = passes_stop_rule or (before is None and rung.has_place_for_tie(j.trial))
        may_pause = self.promotion == "auto"
        match j.verdict:
            case Verdict.UNOPPOSED:
                self.unopposed[j.trial][j.rung] = rung
                legal = rung.thin
            case Verdict.STOPPED:
                legal = not passes_stop_rule
            case Verdict.UNAFFORDABLE:
                legal = passes_stop_rule or passes_pause_rule
            case Verdict.PAUSED:
                rung.paused.add(j.trial)
                legal = may_pause and not passes_pause_rule
            case _ if before in WAITING:
                first = min(rung.paused | {j.trial}, key=rung.keys.get)
                if (
                    first != j.trial and not self.result.settings["timeout"]
                ):  # which passes over trials that are too slow
                    return f"while trial {first} waited there with a better score"
                legal = passes_pause_rule
            case _:
                legal = (passes_stop_rule and not rung.thin) or (may_pause and passes_pause_rule)
        return None if legal else f"in place {better + 1} of {len(rung.keys)}"

    def _synchronous(self, j, before, rung):
        trial = self.trials[j.trial]
        cohort = self.cohorts[trial.bracket, j.rung]
        if j.verdict is Verdict.PAUSED:
            cohort.add(j.trial)
            return None
        if before is None:
            return None if j.verdict is Verdict.PROMOTED and not cohort else "without waiting for its cohort"
        if before is not Verdict.PAUSED:
            return None  # it had passed, and then the budget or its checkpoint failed it
        if j.verdict is Verdict.STOPPED and trial.status is Status.FAILED:
            cohort.discard(j.trial)
            return None
        if j.trial in cohort:
            order = sorted(cohort, key=lambda member: (rung.loss(member), member))
            places = max(1, rung.places(len(order)))
            for place, member in enumerate(order):
                ties_with_last = rung.keep_ties and rung.loss(member) == rung.loss(order[places - 1])
                self.goes_on[member, j.rung] = place < places or ties_with_last
            cohort.clear()
        legal = self.goes_on.pop((j.trial, j.rung)) == (j.verdict is Verdict.PROMOTED)
        return None if legal else "against its place in its cohort"
