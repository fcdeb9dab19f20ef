"""The bracket manager: asynchronous successive halving in several brackets at once."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from brackets.adaptive import Hedge
from brackets.allocation import Allocator
from brackets.budget import Budget
from brackets.ladder import REACH, Ladder
from brackets.promotion import pause_rule, stop_rule
from brackets.rung import Rung
from brackets.runs import PASSING, Judgment, Run, Status, Verdict
from brackets.schedule import Schedule

WIND_DOWN = 1.7  # full trainings at the end of a budget that go to paused leaders, not to new trials


class Resumption(NamedTuple):
    """A trial to run again, from `start`: where it paused, or 0 if it has to train afresh."""

    run: Run
    start: float


class BracketManager:
    """Judges reports at rungs, and says which trial a free worker should take.

    It changes each `Run`'s status and judgments in place, and appends every judgment to `log`.
    """

    def __init__(self, schedule: Schedule, ladders: Sequence[Ladder], sign: int, log: list[Judgment]) -> None:
        self.schedule = schedule
        self.ladders = ladders
        self.sign = sign
        self.log = log
        self.max_resource = ladders[0].rungs[-1]
        self.budget = Budget(self.max_resource)
        self.allocator = Allocator(schedule, ladders)
        self.runs: dict[int, Run] = {}
        self.completed = 0
        self.round = 0  # only a synchronous search has more than one
        self._unopposed: dict[int, list[Rung]] = {}
        tables: dict[tuple[int, float], Rung] = {}
        for ladder in ladders:
            for level in ladder.rungs:
                tables.setdefault((ladder.group, level), Rung(level, ladder.eta, schedule.ties == "keep"))
        ascending = sorted(tables.items(), key=lambda item: item[0][1])
        # A bracket records at every rung of its group, and is judged at the last len(ladder.rungs) of them.
        groups: dict[int, list[Rung]] = {}
        for (group, _), rung in ascending:
            groups.setdefault(group, []).append(rung)
        self._paths = [groups[ladder.group] for ladder in ladders]
        self._exempt = [len(groups[ladder.group]) - len(ladder.rungs) for ladder in ladders]
        self._top_down = [rung for _, rung in reversed(ascending) if rung.level != self.max_resource]
        self._costs = [ladder.costs() for ladder in ladders]
        self._hedge = Hedge(ladders, self._paths) if schedule.allocation == "adaptive" else None

    def restore(self, runs: Iterable[Run], retrained: float) -> None:
        """Take over runs that were already judged, as `log` tells. `retrained` was spent on training afresh."""
        self.runs = {run.id: run for run in runs}
        self.budget.claimed += retrained
        tables = [{rung.level: rung for rung in path} for path in self._paths]
        for judgment in self.log:
            rung = tables[self.runs[judgment.trial].bracket][judgment.rung]
            if judgment.trial not in rung.entries:
                rung.add(judgment.trial, self.sign * judgment.score)
        for run in self.runs.values():
            self.allocator.trials[run.bracket] += 1
            self.completed += run.status is Status.COMPLETED
            for level in run.judgments.keys() & self.ladders[run.bracket].rungs:
                self.budget.overshoot = max(self.budget.overshoot, run.judgments[level].resource - level)
            if run.status is Status.PAUSED:
                self._wait(run, self._last_rung(run))
            elif run.status is Status.RUNNING:
                thin = [tables[run.bracket][j.rung] for j in run.judgments.values() if j.verdict is Verdict.UNOPPOSED]
                if thin:
                    self._unopposed[run.id] = thin
            self._book(run)

    # What a free worker does

    def promotion(self) -> Resumption | None:
        """The best promotable trial of the highest rung."""
        for rung in self._top_down:
            trial = rung.first_waiting()
            if trial is not None and pause_rule(rung, trial) in PASSING and self._affords(self.runs[trial]):
                # Its last report may have crossed the next rung too, in which case it now waits there.
                return self._resume(self.runs[rung.release()], Verdict.PROMOTED) or self.promotion()
        return None

    def has_room(self) -> bool:
        """Whether a new trial may start: it could finish, and the leaders that wait have their turn."""
        if not self.runs or self.budget.spare >= WIND_DOWN * self.max_resource:
            return True
        return self.budget.spare >= self.max_resource and not (self.completed and self._first_waiting())

    @property
    def backlog(self) -> float:
        """The resource that barriers have promised beyond the running jobs."""
        return 0

    def assign(self) -> int:
        """The bracket for a new trial that no routing rule claims."""
        if self._hedge:
            self.allocator.weights = self._hedge.weights()
        bracket = self.allocator.pick()
        if self.runs and not self._affords(Run(-1, bracket)):
            return self.allocator.most_aggressive
        return bracket

    def start(self, run: Run) -> None:
        """Take on a new trial."""
        self.runs[run.id] = run
        self.allocator.trials[run.bracket] += 1
        self._book(run)

    def wildcard(self, use_up: bool) -> Resumption | None:
        """When no new trial can start: a trial to send on outside the rule.

        A thin rung that nobody can still reach promotes its best. With `use_up`, the rest of the
        budget then finishes the best of those that wait.
        """
        lowest_target = min(self.budget.targets.values(), default=math.inf)
        waiting = self._first_waiting()
        choices = [(rung, run) for rung, run in waiting[::-1] if rung.level < lowest_target and rung.leads(run.id)]
        if use_up:
            choices += [(rung, run) for rung, run in waiting if self.budget.spare >= self.max_resource - run.resource]
        owed = not self.completed and not self.budget.targets
        for rung, run in choices + (waiting if owed else []):
            if self._affords(run):
                rung.release()
                return self._resume(run, Verdict.WILDCARD) or self.promotion() or self.wildcard(use_up)
        return self._second_chance() if owed else None

    def _second_chance(self) -> Resumption | None:
        """Every leader failed, so the best stopped trial trains afresh."""
        stopped = [run for run in self.runs.values() if run.status is Status.STOPPED and run.judgments]
        if not stopped or self.budget.left < self.max_resource:
            return None
        run = min(stopped, key=lambda r: (-r.resource, self._last_rung(r).entries[r.id]))
        self.budget.claimed += run.resource
        if self._resume(run, Verdict.WILDCARD):
            return Resumption(run, 0)
        self.budget.claimed -= run.resource
        return self._second_chance()

    def _resume(self, run: Run, verdict: Verdict) -> Resumption | None:
        resumable = run.status is Status.PAUSED
        self._record(run, self._last_rung(run), verdict)
        run.status = Status.RUNNING
        self.judge(run, run.judgments[self._last_rung(run).level].score, resumable)
        return Resumption(run, run.resource) if run.status is Status.RUNNING else None

    # What a report does

    def judge(self, run: Run, score: float, resumable: bool) -> None:
        """Judge a run at each rung that its latest report reached, and set its status."""
        self._book(run, held=True)
        path = self._paths[run.bracket]
        finished = run.resource >= self.max_resource * REACH
        if run.id in self._unopposed and not finished:
            self._judge_again(run)
        while run.status is Status.RUNNING and run.resource >= (rung := path[len(run.judgments)]).level * REACH:
            rung.add(run.id, self.sign * score)
            if rung is path[-1]:
                verdict = Verdict.COMPLETED
                self.end(run, Status.COMPLETED)
            elif finished or len(run.judgments) < self._exempt[run.bracket]:
                verdict = Verdict.EXEMPT
            else:
                verdict = self._apply_rule(run, rung, resumable)
            self._record(run, rung, verdict, score)
        self._book(run)

    def complete_early(self, run: Run, score: float) -> None:
        """Note that a trial returned before `max_resource`. It competes with its last score."""
        last = self._paths[run.bracket][-1]
        last.add(run.id, self.sign * score)
        self._record(run, last, Verdict.COMPLETED, score)
        self.end(run, Status.COMPLETED)

    def end(self, run: Run, status: Status) -> None:
        """Note that a running trial completed, failed or was stopped."""
        run.status = status
        self.completed += status is Status.COMPLETED
        self._unopposed.pop(run.id, None)
        self._book(run)

    def withdraw(self, runs: Sequence[Run], status: Status) -> None:
        """End paused trials that can no longer resume."""
        ids = {run.id for run in runs}
        for rung in self._top_down:
            rung.withdraw(ids)
        for run in runs:
            self._record(run, self._last_rung(run), Verdict.STOPPED)
            self.end(run, status)

    def _apply_rule(self, run: Run, rung: Rung, resumable: bool) -> Verdict:
        pausing = resumable and self.schedule.promotion == "auto"
        verdict = pause_rule(rung, run.id) if pausing else self._stop_rule(run, rung)
        if verdict in PASSING and not self._affords(run, ahead=1):
            verdict = Verdict.UNAFFORDABLE
        if verdict is Verdict.UNOPPOSED:
            self._unopposed.setdefault(run.id, []).append(rung)
        elif pausing and verdict not in PASSING:
            self.end(run, Status.PAUSED)
            self._wait(run, rung)
        elif verdict not in PASSING:
            self.end(run, Status.STOPPED)
        return verdict

    def _stop_rule(self, run: Run, rung: Rung) -> Verdict:
        verdict = stop_rule(rung, run.id, self._min_size(rung))
        if verdict is Verdict.STOPPED and not self.completed:
            rival = self._furthest_rival(run) or 0
            if rival < run.resource and self.budget.left < self.max_resource - rival:
                return Verdict.WILDCARD  # the budget can't take any other trial to the end
        return verdict

    def _judge_again(self, run: Run) -> None:
        thin = []
        for rung in self._unopposed.pop(run.id):
            if len(rung) < self._min_size(rung):
                thin.append(rung)
                continue
            verdict = self._stop_rule(run, rung)
            self._record(run, rung, verdict)
            if verdict is Verdict.STOPPED:
                return self.end(run, Status.STOPPED)
        if thin:
            self._unopposed[run.id] = thin
        return None

    # Bookkeeping

    def _wait(self, run: Run, rung: Rung) -> None:
        rung.wait(run.id)

    def _record(self, run: Run, rung: Rung, verdict: Verdict, score: float | None = None) -> None:
        if score is None:
            judgment = run.judgments[rung.level]._replace(verdict=verdict)
        else:
            judgment = Judgment(run.id, rung.level, run.resource, score, verdict)
        run.judgments[rung.level] = judgment
        self.log.append(judgment)

    def _book(self, run: Run, held: bool = False) -> None:
        """Bring the ledger up to date with a run. A `held` one claims nothing while it is being judged."""
        if held or run.status is not Status.RUNNING:
            grown = self.budget.book(run)
        else:
            step = self._step(run, 0)
            grown = self.budget.book(run, self.ladders[run.bracket].rungs[step], self._costs[run.bracket][step])
            run.due = 0 if run.id in self._unopposed else self._paths[run.bracket][len(run.judgments)].level * REACH
        self.allocator.load[run.bracket] += grown

    def _step(self, run: Run, ahead: int) -> int:
        """The place in its own ladder of the next rung at which a run can be halted."""
        return max(0, len(run.judgments) + ahead - self._exempt[run.bracket])

    def _affords(self, run: Run, ahead: int = 0) -> bool:
        if self.budget.left >= 3 * self.max_resource:
            return True
        if self.budget.limit < self.max_resource * REACH:
            return len(self.runs) == 1  # nothing can finish, so the only trial goes as far as it can
        rival = self.max_resource if self.completed else self._furthest_rival(run)
        return self.budget.allows(run.resource, self.ladders[run.bracket].rungs[self._step(run, ahead)], rival)

    def _furthest_rival(self, run: Run) -> float | None:
        paused = [other.resource for _, other in self._first_waiting() if other is not run]
        return max([*self.budget.targets.values(), *paused], default=None)

    def _first_waiting(self) -> list[tuple[Rung, Run]]:
        return [(rung, self.runs[t]) for rung in self._top_down if (t := rung.first_waiting()) is not None]

    def _last_rung(self, run: Run) -> Rung:
        return self._paths[run.bracket][len(run.judgments) - 1]

    def _min_size(self, rung: Rung) -> int:
        return self.schedule.min_rung_size or math.ceil(rung.eta)
