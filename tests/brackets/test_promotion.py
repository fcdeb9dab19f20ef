"""The stop and pause rules, against an oracle that sorts every rung at every decision."""

import math
import random
from collections import defaultdict
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hyperasha as ha
from hyperasha import Decision
from tests.support.oracle import violations
from tests.support.searches import make, play

TOP = 12


class Oracle:
    def __init__(self, graces, eta, keep_ties, min_size):
        self.eta, self.keep_ties, self.min_size = Fraction(eta), keep_ties, min_size or math.ceil(eta)
        self.ladders = [[level for i in range(20) if (level := grace * eta**i) < TOP] for grace in graces]
        self.tables = defaultdict(dict)  # (bracket, rung): {trial: loss}, in order of arrival
        self.unopposed = defaultdict(list)
        self.paused = {}  # trial: the (bracket, rung) at which it waits
        self.latest = {}  # trial: (resource, loss)

    def among_best(self, key, trial, at_least):
        table = self.tables[key]
        ahead = sorted(table, key=table.get).index(trial)
        if self.keep_ties:
            ahead = sum(loss < table[trial] for loss in table.values())
        return ahead < max(at_least, math.floor(len(table) / self.eta))

    def report(self, trial, bracket, resource, loss, pausing):
        self.latest[trial] = resource, loss
        for key in list(self.unopposed[trial]) if resource < TOP else ():
            if len(self.tables[key]) >= self.min_size:
                self.unopposed[trial].remove(key)
                if not self.among_best(key, trial, 1):
                    return Decision.STOP
        for key in [(bracket, level) for level in self.ladders[bracket] if level <= resource]:
            if trial in self.tables[key]:
                continue
            self.tables[key][trial] = loss
            if resource >= TOP:
                continue
            if pausing and not self.among_best(key, trial, 0):
                self.paused[trial] = key
                return Decision.PAUSE
            if not pausing and len(self.tables[key]) < self.min_size:
                self.unopposed[trial].append(key)
            elif not pausing and not self.among_best(key, trial, 1):
                return Decision.STOP
        return Decision.COMPLETE if resource >= TOP else Decision.CONTINUE

    def promote(self):
        """The best promotable trial of the highest rung, if any."""
        while ready := [(trial, key) for trial, key in self.paused.items() if self.among_best(key, trial, 0)]:
            key = max((key for _, key in ready), key=lambda key: key[::-1])
            trial = next(t for t in sorted(self.tables[key], key=self.tables[key].get) if (t, key) in ready)
            del self.paused[trial]
            if self.report(trial, key[0], *self.latest[trial], pausing=True) is Decision.CONTINUE:
                return trial
        return None


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(
    graces=st.sampled_from([[1], [2], [1, 3], [1, 4, 12]]),
    eta=st.sampled_from([1.5, 2, 3, 4]),
    ties=st.sampled_from(["first", "keep"]),
    min_size=st.sampled_from([None, 1, 5]),
    promotion=st.sampled_from(["auto", "stop"]),
    resumable_share=st.sampled_from([0, 0.5, 1]),
    mode=st.sampled_from(["min", "max"]),
    workers=st.integers(1, 8),
    longest_step=st.sampled_from([1, 3, 8]),
    distinct_values=st.sampled_from([1, 3, 1000]),
    seed=st.integers(0, 1000),
)
def test_every_decision_and_every_job_is_the_oracles(
    graces, eta, ties, min_size, promotion, resumable_share, mode, workers, longest_step, distinct_values, seed
):
    schedule = ha.Schedule(None, eta, graces, "round_robin", promotion, ties, min_size)
    tuner, oracle = make(mode=mode, max_resource=TOP, schedule=schedule), Oracle(graces, eta, ties == "keep", min_size)
    rng, running, resumable, ends = random.Random(seed), [], [], {}
    for _ in range(200):
        while len(running) < workers:
            job, promoted = tuner.ask(), oracle.promote()
            if promoted is None:
                assert (job.trial, job.start) == (len(resumable), 0)
                resumable.append(rng.random() < resumable_share)
            else:
                assert (job.trial, job.start) == (promoted, oracle.latest[promoted][0])
            running.append(job)
        job, fate = rng.choice(running), rng.random()
        reached = oracle.latest.get(job.trial, (0, None))[0]
        if fate < 0.03:
            tuner.fail(job, "error")
            ends[job.trial] = "failed"
        elif fate < 0.06 and reached:
            tuner.done(job)
            ends[job.trial] = "completed"
        elif fate < 0.1 and reached:
            assert tuner.tell(job, rng.randint(0, reached), -1e9) is Decision.CONTINUE
        else:
            resource, loss = min(TOP, reached + rng.randint(1, longest_step)), rng.randrange(distinct_values)
            pausing = resumable[job.trial] and promotion == "auto"
            decision = tuner.tell(job, resource, loss if mode == "min" else -loss, resumable=resumable[job.trial])
            assert decision is oracle.report(job.trial, job.bracket, resource, loss, pausing)
            if decision is Decision.PAUSE:
                running.remove(job)
            elif decision is not Decision.CONTINUE:
                ends[job.trial] = "stopped" if decision is Decision.STOP else "completed"
        running = [job for job in running if job.trial not in ends]
    result = tuner.result()
    for trial in result.trials:
        assert trial.status == ends.get(trial.id, "paused" if trial.id in oracle.paused else "running")
    for row in result.rungs():
        assert row.resource == TOP or row.records == len(oracle.tables[row.bracket, row.resource])


def one_bracket(grace_period=1, max_resource=9, n_trials=None, **schedule):
    return make(
        max_resource=max_resource, n_trials=n_trials, schedule=ha.Schedule(grace_period, brackets=1, **schedule)
    )


def test_a_thin_rung_stops_nobody_and_judges_again_once_it_has_filled():
    tuner = one_bracket()
    bad, good, third = (tuner.ask() for _ in range(3))
    assert tuner.tell(bad, 1, 9) is Decision.CONTINUE
    assert tuner.tell(good, 1, 1) is Decision.CONTINUE
    assert tuner.tell(third, 1, 5) is Decision.STOP
    assert tuner.tell(bad, 2, 0) is Decision.STOP  # on its score at the rung, not on today's
    assert tuner.tell(good, 2, 9) is Decision.CONTINUE


def test_a_paused_trial_comes_back_with_its_seed_when_enough_rivals_are_worse():
    tuner = one_bracket()
    jobs = [tuner.ask() for _ in range(3)]
    assert [tuner.tell(job, 1, job.trial, resumable=True) for job in jobs] == [Decision.PAUSE] * 3
    again = tuner.ask()
    assert (again.trial, again.config, again.seed, again.start) == (0, jobs[0].config, jobs[0].seed, 1)


@pytest.mark.parametrize(("steps", "grace_period", "reports"), [(range(1, 31), 10, 10), (range(100, 601, 100), 200, 2)])
def test_the_first_decision_comes_exactly_at_the_grace_period(steps, grace_period, reports):
    played = play(one_bracket(grace_period, steps[-1], n_trials=4), lambda job, step: job.trial, steps=steps)
    assert played.answers[-1] == (3, reports, Decision.STOP)


def test_eight_trials_that_start_at_once_are_recorded_at_every_rung_they_pass():
    result = play(one_bracket(n_trials=8, min_rung_size=9), workers=8).result
    assert [row.records for row in result.rungs()] == [8, 8, 8]


def test_a_report_that_crosses_several_rungs_is_judged_at_each_and_notes_where_it_was_taken():
    tuner = one_bracket(max_resource=27, min_rung_size=1)
    assert tuner.tell(tuner.ask(), 10, 1) is Decision.CONTINUE
    assert tuner.tell(tuner.ask(), 10, 2) is Decision.STOP
    first, second = tuner.result().trials
    assert [(j.rung, j.resource) for j in first.rungs] == [(1, 10), (3, 10), (9, 10)]
    assert [(j.rung, j.resource) for j in second.rungs] == [(1, 10)]


@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize("eta", [2, 3, 4])
def test_about_one_in_eta_is_promoted(eta, resumable):
    tuner = one_bracket(max_resource=eta**2, n_trials=600, reduction_factor=eta)
    first = play(tuner, workers=4, resumable=resumable).result.rungs()[0]
    assert first.records == 600
    assert first.promoted == pytest.approx(600 / eta, rel=0.25)


@pytest.mark.parametrize("resumable", [False, True])
def test_a_flat_metric_still_prunes_unless_ties_are_kept(resumable):
    def completed(ties):
        result = play(one_bracket(n_trials=90, ties=ties), lambda job, step: 0, resumable=resumable).result
        return sum(trial.status == "completed" for trial in result.trials)

    assert 1 <= completed("first") <= 10
    assert 1 <= completed("share") <= 10
    assert completed("keep") == 90


@pytest.mark.parametrize("seed", range(5))
def test_under_a_cap_on_the_score_later_trials_still_finish_and_the_finalists_are_at_the_cap(seed):
    def capped(job, step):
        collapses = random.Random(job.seed).random() < 0.2 and step > 5
        return 59 if collapses else min(500, 1000 * job.config["x"] + 100 * step)

    tuner = make(mode="max", budget=60 * 27, sampler="model", score=None, retrain=ha.Retrain(), seed=seed)
    result = play(tuner, capped, workers=4).result
    assert sum(trial.status == "completed" for trial in result.trials) >= 6
    assert {finalist.trial.score for finalist in result.finalists} == {500}
    assert len(result.trials) > 100 and not violations(result)


def test_promotion_from_9_to_27_takes_18_more_steps():
    played = play(one_bracket(9, 27, n_trials=3), resumable=True)
    assert played.jobs[-1].start == 9
    assert played.result.used == played.spent == 3 * 9 + 18
