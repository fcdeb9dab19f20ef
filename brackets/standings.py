"""The core's index of a search: the rung tables, who waits where, and what the running trials are promised."""

from collections.abc import Callable, Container, Iterable, Sequence

from msgspec.structs import astuple

from brackets.ladder import Ladder
from brackets.lessons import Lesson
from brackets.rung import Rung
from brackets.schedule import Schedule
from brackets.trials import (
    COMPLETED,
    FAILED,
    HALTING,
    INFEASIBLE,
    PAUSED,
    RUNNING,
    Judgment,
    Scored,
    Trial,
    Verdict,
)

Rule = Callable[[Rung, float], Verdict]  # the verdict on a key
_CONTROL, _UNOPPOSED = Verdict.CONTROL, Verdict.UNOPPOSED


class Standings:
    """Everything here derives from the trials and their judgments, and only `follow` and `go_by` change it.

    Brackets of one group share their rung tables. A bracket's *path* is every rung of its group: its trials are
    recorded at all of them, but are exempt from those below their grace period.
    """

    def __init__(self, ladders: Sequence[Ladder], schedule: Schedule) -> None:
        self.ladders = ladders
        self.max_resource = ladders[0].rungs[-1]
        tables: dict[tuple[int, float], Rung] = {}
        for ladder in ladders:
            for level in ladder.rungs:
                if (ladder.group, level) not in tables:
                    tables[ladder.group, level] = Rung(level, ladder.eta, schedule.ties, schedule.min_rung_size)
        ascending = sorted(tables.items(), key=lambda item: item[0][1])
        groups: dict[int, list[Rung]] = {}
        for (group, _), rung in ascending:
            groups.setdefault(group, []).append(rung)
        self.paths = [groups[ladder.group] for ladder in ladders]
        #: The rungs at which a trial can wait, highest first.
        self.top_down = [rung for _, rung in reversed(ascending) if rung.level != self.max_resource]
        self.groups = groups
        self._tables = tables
        self._volume_of = {rung: 1 + i * i for path in groups.values() for i, rung in enumerate(path)}
        self._exempt = [len(groups[ladder.group]) - len(ladder.rungs) for ladder in ladders]
        # By bracket and place in its path: the next rung that can halt a trial, and how far it is expected to get.
        self._targets = [
            (lad.rungs[0],) * exempt + lad.rungs for lad, exempt in zip(ladders, self._exempt, strict=True)
        ]
        self._costs = [
            lad.costs()[:1] * exempt + lad.costs() for lad, exempt in zip(ladders, self._exempt, strict=True)
        ]

        self.volume = 0  # how much there is to learn from; a score at a high rung says the most
        self.trials: dict[int, Trial] = {}
        self.trial_counts = [0] * len(ladders)
        #: By bracket: the resource that its trials have used, or if they run, are expected to use.
        self.loads = [0.0] * len(ladders)
        self.expected_use: dict[int, float] = {}  # each trial's part in `loads`
        #: For each running trial, the next rung that can halt it. The resource up to there is promised to it.
        self.targets: dict[int, float] = {}
        self.promised: float = 0  # the sum of `targets`
        self.expected_beyond: float = 0  # what the running trials will probably need past their targets
        #: For each running trial, the resource from which a report reaches a rung.
        self.due: dict[int, float] = {}
        #: For each running trial that has any, the rungs that it passed for lack of rivals.
        self.unopposed: dict[int, list[Rung]] = {}
        self.overshoot: float = 0  # the furthest that a report has landed past a rung that could halt it
        self.controls: set[int] = set()
        self.has_winner = False  # whether some trial has completed on its merits
        self._waiting_at: dict[int, Rung] = {}
        self._failed_in: dict[int, list[Rung]] = {}

    # Looking

    def target(self, bracket: int, rungs_passed: int) -> float:
        """The next rung that can halt a trial which has passed this many rungs of its path."""
        return self._targets[bracket][rungs_passed]

    def first_in_each_line(self) -> list[tuple[Rung, Trial]]:
        """The best paused trial of each rung, highest rung first."""
        return [(rung, self.trials[first]) for rung in self.top_down if (first := rung.first_in_line()) is not None]

    def climb(self, trial: Trial, report: Scored, rule: Rule) -> list[Judgment]:
        """Judge a report at each new rung that it reaches, until one halts it."""
        path, resource, judgments = self.paths[trial.bracket], report.resource, []
        exempt = len(path) if resource >= path[-1].due else self._exempt[trial.bracket]
        basis = (report.key, report.trend) if report.trend else None
        for place in range(len(trial.judgments), len(path)):
            rung = path[place]
            if resource < rung.due:
                break
            key = rung.lesson.forecast(*basis) if basis else report.key
            if rung is path[-1]:
                verdict = Verdict.COMPLETED
            elif place < exempt:
                verdict = Verdict.EXEMPT
            else:
                verdict = rule(rung, key)
            judgments.append(Judgment(trial.id, rung.level, resource, report.score, verdict, key, basis))
            if verdict in HALTING:
                break
        return judgments

    # Following

    def follow(self, trials: Sequence[Trial], judgments: Sequence[Judgment], to_the_end: Container[int] = ()) -> None:
        """Take in new trials, judgments and statuses. No rung will halt the trials in `to_the_end`."""
        for trial in trials:
            if trial.id not in self.trials:
                self.trials[trial.id] = trial
                self.trial_counts[trial.bracket] += 1
                self.expected_use[trial.id] = 0
        for judgment in judgments:
            self._note(judgment)
        for trial in trials:
            self._release(trial.id)
            use = trial.resource
            if trial.status is RUNNING:
                use = self._promise(trial, trial.id in to_the_end or trial.id in self.controls)
            elif trial.status is PAUSED:
                rung = self._waiting_at[trial.id] = self.paths[trial.bracket][len(trial.judgments) - 1]
                rung.join_line(trial.id)
            elif trial.status is COMPLETED:
                # One that skipped the rungs it reached has returned a number in place of training, often a penalty.
                path = self.paths[trial.bracket]
                skipped = len(trial.judgments) == 1 < len(path) and trial.resource >= path[0].due
                self.has_winner |= not skipped and trial.id not in self.controls
            elif trial.status in (FAILED, INFEASIBLE):
                rungs = self._failed_in[trial.id] = self.paths[trial.bracket][: len(trial.judgments)]
                for rung in rungs:
                    rung.failed.add(trial.id)
            self.loads[trial.bracket] += use - self.expected_use[trial.id]
            self.expected_use[trial.id] = use

    def go_by(self, lessons: Iterable[Lesson]) -> None:
        """Take in what was learned about the rungs."""
        for lesson in lessons:
            self._tables[lesson.group, lesson.level].go_by(lesson)

    def _note(self, judgment: Judgment) -> None:
        trial, level, resource, _, verdict, key, basis = astuple(judgment)
        ladder = self.ladders[self.trials[trial].bracket]
        rung = self._tables[ladder.group, level]
        if trial not in rung.entries:
            self.volume += self._volume_of[rung]
        rung.note(trial, key, verdict, basis)
        if resource - level > self.overshoot and level in ladder.rungs:
            self.overshoot = resource - level
        if verdict is _CONTROL:
            self.controls.add(trial)
        if verdict is _UNOPPOSED:
            self.unopposed.setdefault(trial, []).append(rung)
        elif trial in self.unopposed:
            thin = [other for other in self.unopposed.pop(trial) if other is not rung]
            if thin and verdict not in HALTING:
                self.unopposed[trial] = thin

    def _promise(self, trial: Trial, to_the_end: bool) -> float:
        """Book a running trial's way to its next rung, and return the resource that it is expected to reach."""
        passed = len(trial.judgments)
        place = -1 if to_the_end else passed
        target = self.targets[trial.id] = self._targets[trial.bracket][place]
        expected = self._costs[trial.bracket][place]
        self.promised += target
        self.expected_beyond += expected - target
        self.due[trial.id] = self.paths[trial.bracket][passed].due
        return expected

    def _release(self, trial: int) -> None:
        if trial in self.targets:
            target = self.targets.pop(trial)
            self.promised -= target
            self.expected_beyond -= self.expected_use[trial] - target
            del self.due[trial]
        elif trial in self._waiting_at:
            self._waiting_at.pop(trial).leave_line(trial)
        elif trial in self._failed_in:
            for rung in self._failed_in.pop(trial):
                rung.failed.remove(trial)
