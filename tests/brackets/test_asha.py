"""The managers on their own: no tuner, clock or process."""

import copy
import pickle
import random
from dataclasses import dataclass, field

import pytest

from brackets import Schedule, Status, Verdict
from brackets.endgame import Budget
from brackets.manager import make_manager
from brackets.trials import TRANSITIONS, NewTrial, Resume, Ruling, Scored


@dataclass
class Record:
    id: int
    bracket: int
    round: int = 0
    status: Status = Status.RUNNING
    resource: float = 0
    start: float = 0
    score: float = 0
    key: float = 0
    judgments: dict = field(default_factory=dict)


class Caller:
    """Keeps the records of the trials, and applies what a manager decides."""

    def __init__(self, schedule, limit=float("inf")):
        self.schedule, self.limit, self.trials, self.log = schedule, limit, [], []
        self.manager = self.new_manager()

    def new_manager(self):
        manager = make_manager(self.schedule, self.schedule.ladders(9, 1), 1, True)
        manager.follow(self.trials, self.log)
        return manager

    def budget(self):
        return Budget(self.limit, sum(trial.resource for trial in self.trials if trial.status is not Status.RUNNING))

    def apply(self, *rulings):
        for ruling in rulings:
            trial = self.trials[ruling.trial]
            assert ruling.status in TRANSITIONS[trial.status]
            trial.status, trial.start = ruling.status, trial.resource if ruling.status is Status.PAUSED else trial.start
            trial.judgments |= {judgment.rung: judgment for judgment in ruling.judgments}
        judgments = [judgment for ruling in rulings for judgment in ruling.judgments]
        self.log += judgments
        self.manager.follow([self.trials[ruling.trial] for ruling in rulings], judgments)

    def take(self, step):
        if isinstance(step, NewTrial):
            self.trials.append(Record(len(self.trials), *step))
            self.apply(Ruling(len(self.trials) - 1, Status.RUNNING, []))
        else:
            self.apply(*([Ruling(step.trial, Status.RUNNING, step.judgments)] if isinstance(step, Resume) else step))

    def report(self, trial, key, resumable=True):
        ruling = self.manager.judge(trial, Scored(trial.resource + 1, key, key, resumable), self.budget())
        trial.resource, trial.score, trial.key = trial.resource + 1, key, key
        self.apply(ruling)
        return ruling


def test_the_best_of_three_paused_trials_is_promoted():
    caller = Caller(Schedule(1, brackets=1))
    for key in 2.0, 1.0, 3.0:
        caller.take(caller.manager.next_step(Budget()))
        assert caller.report(caller.trials[-1], key).status is Status.PAUSED
    step = caller.manager.next_step(Budget())
    assert (step.trial, step.start, [(j.rung, j.key, j.verdict) for j in step.judgments]) == (
        1,
        1,
        [(1, 1.0, "promoted")],
    )


def test_a_rung_ranks_by_the_key_and_keeps_the_score_beside_it():
    caller = Caller(Schedule(1, brackets=1, min_rung_size=1))
    for _ in range(2):
        caller.take(caller.manager.next_step(Budget()))
    caller.report(caller.trials[0], 5.0, resumable=False)
    (judgment,) = caller.manager.judge(caller.trials[1], Scored(1, score=9.0, key=1.0), Budget()).judgments
    assert (judgment.score, judgment.key, judgment.verdict) == (9.0, 1.0, Verdict.PROMOTED)


@pytest.mark.parametrize("promotion", ["auto", "stop", "sync"])
@pytest.mark.parametrize("seed", range(4))
def test_deciding_changes_nothing_and_a_manager_built_from_the_records_decides_the_same(promotion, seed):
    rng, caller = random.Random(seed), Caller(Schedule(1, allocation="equal", promotion=promotion), limit=120)
    while True:
        running = [trial for trial in caller.trials if trial.status is Status.RUNNING]
        before, records = pickle.dumps(caller.manager.standings.paths), copy.deepcopy(caller.trials)
        step = caller.manager.next_step(caller.budget())
        assert step == caller.manager.next_step(caller.budget()) == caller.new_manager().next_step(caller.budget())
        for trial in running:
            report = Scored(trial.resource + 1, 0.5, 0.5, True)
            assert caller.manager.judge(trial, report, caller.budget()) == caller.new_manager().judge(
                trial, report, caller.budget()
            )
        assert (pickle.dumps(caller.manager.standings.paths), caller.trials) == (before, records)
        if step is not None and len(running) < 3:
            caller.take(step)
        elif running:
            caller.report(rng.choice(running), rng.randrange(5))
        else:
            break
    assert 100 <= sum(trial.resource for trial in caller.trials) <= 120
    assert any(trial.status is Status.COMPLETED for trial in caller.trials)
