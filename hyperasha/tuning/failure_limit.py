"""Telling a broken search from configurations that fail.

An outage, or a bug that hits every trial, says nothing about a configuration. When failures look like that, the
search gives up early and *excuses* them, so that the next call runs those trials again.

Only leaders get far, and they may all fail there by their own doing, as the largest models run out of memory. So before
it gives up on failures that nothing has got past, the search sends a *control* to the end: a poor trial unlike them.
"""

import re
from collections import Counter
from collections.abc import Sequence

from brackets import Status
from brackets.ladder import reached
from hyperasha.records import Failure, Phase
from hyperasha.state.ranking import trained
from hyperasha.state.runs import Run
from hyperasha.state.search_state import SearchState
from hyperasha.storage.events import Excused
from hyperasha.tuning.retries import awaits_mend, has_scores
from hyperasha.tuning.streaks import JobLog, faults_among, set_apart

# The failures in a row that end a search:
FAULTS = 8  # if neither chance nor the configurations explain them
FAILED_RESUMES = 3  # if no trial has yet got past loading its checkpoint
REJECTIONS = 50  # of kind invalid_config, if no trial has reported; an objective may reject most of its space
MOST_FAULTS = 200  # whatever explains them: failures use no budget, so something must end the search
MOST_REJECTIONS = 5000
FAILED_RETRAININGS = 4  # at the end of a retraining

CONTROLS = 2
RECENT_TRIALS = 500  # how far back to look for how often trials fail
IMPLAUSIBLE = 1e-3

_NETWORK_ERROR = re.compile(r"[\w.]*(Connect|Timeout|URLError|gaierror)")


class SearchFailed(RuntimeError):
    """Trials keep failing. The message ends with the objective's own traceback."""


class FailureLimit:
    """Watches this call's search for a streak of failures."""

    def __init__(self, state: SearchState) -> None:
        self._state = state
        self._log = JobLog(state)
        self._failures_until_check = 0
        self._controls: list[Run] = []
        self._may_need_control = False
        self._cause: list[Run] = []  # the streak that ended the search

    @property
    def tripped(self) -> bool:
        """Whether the search has given up."""
        return bool(self._cause)

    def follow_start(self, trial: Run) -> None:
        """Take note of a trial that has gone to a worker."""
        self._log.jobs.append((trial, trial.resource))
        if self._may_need_control and trial.is_control and trial not in self._controls:
            self._controls.append(trial)

    def follow_failure(self, trial: Run) -> None:
        """Take note of a trial that has failed."""
        self._log.latest_failure = trial
        self._may_need_control |= bool(trial.resource)
        self._failures_until_check -= 1
        if self.tripped:
            self._cause.append(trial)
        elif self._failures_until_check <= 0:
            (streak, certain), resumes = self._log.streak(), self._log.failed_resumes()
            self._failures_until_check = len(streak) // 10 if len(streak) > REJECTIONS else 0  # a check reads them all
            if len(faults_among(streak)) >= MOST_FAULTS or len(streak) >= MOST_REJECTIONS or self._is_broken(certain):
                self._cause = streak
            elif self._is_enough(len(_first_time(resumes)), FAILED_RESUMES):
                self._cause = resumes

    def in_need_of_control(self) -> list[Run]:
        """The failures, if any, that a control should be sent to test now."""
        if not self._may_need_control:
            return []
        late = [trial for trial in self._log.streak()[0] if trial.resource]
        # One control at a time, unless the failures would meanwhile run far past their limit.
        if len(late) < FAULTS - CONTROLS and any(trial.status is Status.RUNNING for trial in self._controls):
            return []
        # A few failures are nothing unusual. But one after a whole training is too dear to wait for another.
        max_resource = self._state.definition.max_resource
        telling = len(late) >= FAULTS // 2 or any(reached(trial.resource, max_resource) for trial in late)
        resumes = self._log.failed_resumes()
        failed = late if telling and not self._got_past(late) else resumes if len(resumes) > 1 else []
        self._may_need_control = bool(failed) and len(self._controls) < CONTROLS
        return failed if self._may_need_control else []

    def suspects(self) -> list[Run]:
        """The failed trials that may yet be excused."""
        return [*self._cause, *self._log.streak()[0], *self._log.failed_resumes()]

    def next_event(self, now: float) -> Excused | None:
        """Once the search has given up or run out of work, excuse the failures that were not the trials' own."""
        state = self._state
        if self._log.latest_failure is None or (state.ledger.on_worker and not self.tripped):
            return None
        faults, resumes = faults_among(self._log.streak()[0]), self._log.failed_resumes()
        if not self.tripped and len(resumes) > 1:
            self._cause = resumes
        elif not self.tripped and len(faults) > 2 and not self._got_past(faults):
            self._cause = faults
        if self.tripped:
            faults = self.suspects()
        elif len(faults) < 3:
            return None
        causes = {_signature(trial) for trial in faults}  # the same cause has also hit trials that started earlier
        faults += [trial for trial, _ in self._log.jobs if _signature(trial) in causes]
        new = sorted({trial.id for trial in faults} - state.excused)
        return Excused(new) if new else None

    def _is_broken(self, streak: list[Run]) -> bool:
        """Whether a streak is the fault of something other than its configurations."""
        # A trial that fails again after it was excused proves nothing, or a real failure would block every later call.
        state, faults = self._state, _first_time(faults_among(streak))
        if len(faults) < FAULTS // 2 and len(streak) < REJECTIONS:
            return False
        lowest, worked = min(trial.resource for trial in streak), self._got_past(streak)
        if not worked and not lowest:
            return len(faults) >= FAULTS or (len(_first_time(streak)) >= REJECTIONS and not state.first_report)
        if not worked:
            # Of the first trials, the first rung stops some before they meet a bug that comes right after it.
            early = all(trial.resource <= state.first_report for trial in streak) and len(self._log.jobs) >= FAULTS
            return self._is_enough(len(faults), FAULTS // 2 if early else FAULTS)
        failed = sum(trial.failure is not None and trial.resource >= lowest for trial in state.trials[-RECENT_TRIALS:])
        failed_before = max(0, failed - len(streak))
        rate = (failed_before + 1) / (failed_before + len(worked) + 2)
        if len(faults) < FAULTS or rate ** len(faults) * len(state.trials) > IMPLAUSIBLE:
            return False
        return all(_NETWORK_ERROR.match(_failure(trial).message) for trial in faults) or not set_apart(faults, worked)

    def _got_past(self, streak: list[Run]) -> list[Run]:
        """The recent trials that got further than the earliest of these failures."""
        lowest, ids = min(trial.resource for trial in streak), {trial.id for trial in streak}
        others = trained(self._state, [trial for trial in self._state.trials[-RECENT_TRIALS:] if trial.id not in ids])
        return [trial for trial in others if trial.resource > lowest or trial.status is Status.COMPLETED]

    def _is_enough(self, failures: int, limit: int) -> bool:
        """Whether this many late failures end the search. Where the controls can't be run, it takes twice as many."""
        statuses = self._state.statuses
        tested = sum(bool(trial.failure) for trial in self._controls) == CONTROLS
        return failures >= (limit if tested or not statuses[Status.PAUSED] + statuses[Status.STOPPED] else 2 * limit)

    def check(self) -> None:
        """Raise `SearchFailed` if the search gave up, if every trial failed, or if the retraining broke down."""
        state = self._state
        failed, noun = self._cause, "trials"
        if not failed and state.statuses[Status.FAILED] == len(state.trials):
            failed = state.trials
        retrained = [state.runs[run] for run in sorted(state.excused) if state.runs[run].phase is not Phase.SEARCH]
        if not failed and len(retrained) >= FAILED_RETRAININGS:
            failed, noun = retrained, "retraining runs"
        if not failed:
            return
        kinds = Counter(_failure(run).kind for run in failed).most_common()
        first = next(run for run in failed if _failure(run).kind is kinds[0][0])
        counts = ", ".join(f"{count} {kind}" for kind, count in kinds)
        how_many = f"{len(failed)} {noun} in a row" if len(failed) > 1 else "The only trial"
        when = (
            " on resuming from their checkpoints"
            if set(failed) <= set(self._log.failed_resumes()) and not state.parts
            else ""
        )
        advice = "Mend the cause and repeat the call, and they run again"
        if has_scores(state) and not awaits_mend(state):
            advice += "; if that changes the objective but not its scores, pass allow_changes=True"
        cause = f"Trial {first.id}: {_failure(first).message}\n{_failure(first).traceback}".strip()
        raise SearchFailed(f"{how_many} failed{when} ({counts}). {advice}. {self._range_hint()}{cause}")

    def _range_hint(self) -> str:
        """Other tuners read a pair of numbers as a range."""
        for name, param in self._state.codec.decode(self._state.definition.space).items():
            match param.get("options"):
                case [tuple([int() | float() as low, int() | float() as high])] if low < high:
                    return f"{name!r} is a tuple, so a constant; if you meant a range, use Float({low}, {high}). "
        return ""


def _failure(run: Run) -> Failure:
    assert run.failure
    return run.failure


def _first_time(failed: Sequence[Run]) -> list[Run]:
    return [run for run in failed if not run.retried]


def _signature(run: Run) -> tuple[str, str] | None:
    return (run.failure.kind, run.failure.message.partition(":")[0]) if run.failure else None
