"""Telling a broken search from configurations that fail.

An outage, or a bug that hits every trial, says nothing about a configuration. When failures look like that, the
search gives up early and *excuses* them, so that the next call runs those trials again.
"""

import math
import re
from collections import Counter, deque
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

from brackets import Status
from hyperasha.records import Failure, FailureKind, Phase
from hyperasha.state.runs import Run
from hyperasha.state.search_state import SearchState
from hyperasha.storage.events import Excused

# The failures in a row that end a search:
FAULTS = 8  # if neither chance nor the configurations explain them
FAILED_RESUMES = 3  # if no trial has yet got past loading its checkpoint
REJECTIONS = 50  # of kind invalid_config, if no trial has got further; an objective may reject most of its space
MOST_FAULTS = 200  # whatever explains them: failures use no budget, so something must end the search
MOST_REJECTIONS = 5000
FAILED_RETRAININGS = 4  # at the end of a retraining

RECENT_TRIALS = 500  # how far back to look for how often trials fail
IMPLAUSIBLE = 1e-3

_NETWORK_ERROR = re.compile(r"[\w.]*(Connect|Timeout|URLError|gaierror)")


class SearchFailed(RuntimeError):
    """Trials keep failing. The message ends with the objective's own traceback."""


class FailureLimit:
    """Watches the jobs of this call's search for a streak of failures.

    A streak goes by the order in which jobs started, since failures often come back sooner than results. A job
    breaks it only by getting further than the failures did: a trial that stops at the first rung says nothing
    about a bug in the second epoch.
    """

    def __init__(self, state: SearchState) -> None:
        self._state = state
        self._jobs: deque[tuple[Run, float]] = deque(maxlen=2 * MOST_REJECTIONS)  # each with its resource at the start
        self._latest_failure: Run | None = None
        self._failures_until_check = 0
        self._cause: list[Run] = []  # the streak that ended the search

    @property
    def tripped(self) -> bool:
        """Whether the search has given up."""
        return bool(self._cause)

    def follow_start(self, trial: Run) -> None:
        """Take note of a trial that has gone to a worker."""
        self._jobs.append((trial, trial.resource))

    def follow_failure(self, trial: Run) -> None:
        """Take note of a trial that has failed."""
        self._latest_failure = trial
        self._failures_until_check -= 1
        if self.tripped:
            self._cause.append(trial)
        elif self._failures_until_check <= 0:
            streak, certain = self._streak()
            self._failures_until_check = len(streak) // 10 if len(streak) > REJECTIONS else 0  # a check reads them all
            if len(_faults(streak)) >= MOST_FAULTS or len(streak) >= MOST_REJECTIONS or self._is_broken(certain):
                self._cause = streak
            elif len(_first_time(resumes := self._failed_resumes())) >= FAILED_RESUMES:
                self._cause = resumes

    def suspects(self) -> list[Run]:
        """The failed trials that may yet be excused."""
        return [*self._cause, *self._streak()[0], *self._failed_resumes()]

    def next_event(self, now: float) -> Excused | None:
        """Once the search has given up or run out of work, excuse the failures that were not the trials' own."""
        state = self._state
        if self._latest_failure is None or (state.ledger.on_worker and not self.tripped):
            return None
        faults, resumes = _faults(self._streak()[0]), self._failed_resumes()
        if not self.tripped and len(resumes) > 1:
            self._cause = resumes
        elif not self.tripped and not state.statuses[Status.COMPLETED] and sum(bool(t.resource) for t in faults) > 2:
            self._cause = faults  # every trial that came near the end has failed
        if self.tripped:
            faults = self.suspects()
        elif len(faults) < 3:
            return None
        causes = {_signature(trial) for trial in faults}  # the same cause has also hit trials that started earlier
        faults += [trial for trial, _ in self._jobs if _signature(trial) in causes]
        new = sorted({trial.id for trial in faults} - state.excused)
        return Excused(new) if new else None

    def _streak(self) -> tuple[list[Run], list[Run]]:
        """The failures that no later job has got past, and the part of them that no running job may yet break up."""
        parts: list[list[Run]] = [[]]  # the latest first
        furthest = -math.inf
        failed_at = self._latest_failure.resource if self._latest_failure else -math.inf
        next_start: dict[int, float] = {}
        for trial, start in reversed(self._jobs):
            status = Status.PAUSED if trial.id in next_start else trial.status
            end, next_start[trial.id] = next_start.get(trial.id, trial.resource), start
            if status is Status.FAILED:
                if end >= furthest and not _diverged(trial):
                    parts[-1].append(trial)
            elif status is Status.COMPLETED or end > max(start, failed_at):
                break
            elif status is Status.RUNNING:
                parts.append([])
            elif end > start:
                furthest = max(furthest, end)
        # Until some trial has reported, quick failures prove nothing against slow trials that started before them.
        certain = max(parts, key=len) if self._state.first_report else parts[-1]
        return [trial for part in parts for trial in part][::-1], certain

    def _failed_resumes(self) -> list[Run]:
        """The resumed trials that failed before their next report, unless some resumed trial has got that far."""
        failed = {}
        for trial, start in reversed(self._jobs if self._latest_failure else ()):
            if start and trial.resource > start:
                return []
            if start and trial.failure:
                failed[trial.id] = trial
        return list(failed.values())[::-1]

    def _is_broken(self, streak: list[Run]) -> bool:
        """Whether a streak is the fault of something other than its configurations."""
        # A trial that fails again after it was excused proves nothing, or a real failure would block every later call.
        faults = _first_time(_faults(streak))
        if len(faults) < FAULTS // 2 and len(streak) < REJECTIONS:
            return False
        state, lowest, ids = self._state, min(trial.resource for trial in streak), {trial.id for trial in streak}
        others = [trial for trial in state.trials[-RECENT_TRIALS:] if trial.id not in ids]
        worked = [trial for trial in others if trial.resource > lowest or trial.status is Status.COMPLETED]
        if not worked:
            # Of the first trials, the first rung stops some before they meet a bug that comes right after it.
            early = all(0 < trial.resource <= state.first_report for trial in streak) and len(self._jobs) >= FAULTS
            return len(faults) >= FAULTS or len(_first_time(streak)) >= REJECTIONS or early
        failed = sum(trial.failure is not None and trial.resource >= lowest for trial in others)
        rate = (failed + 1) / (failed + len(worked) + 2)
        if len(faults) < FAULTS or rate ** len(faults) * len(state.trials) > IMPLAUSIBLE:
            return False
        return all(_NETWORK_ERROR.match(_failure(trial).message) for trial in faults) or not _set_apart(faults, worked)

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
        when = " on resuming from their checkpoints" if failed == self._failed_resumes() else ""
        advice = "Mend the cause and repeat the call, and they run again"
        if state.statuses[Status.FAILED] < len(state.trials):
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


def _faults(streak: Sequence[Run]) -> list[Run]:
    return [run for run in streak if _failure(run).kind is not FailureKind.INVALID_CONFIG]


def _first_time(failed: Sequence[Run]) -> list[Run]:
    return [run for run in failed if not run.retried]


def _diverged(run: Run) -> bool:
    """The early leaders often have the largest steps, and may all diverge later. That is their own doing."""
    return _failure(run).kind is FailureKind.NON_FINITE and bool(run.values)


def _signature(run: Run) -> tuple[str, str] | None:
    return (run.failure.kind, run.failure.message.partition(":")[0]) if run.failure else None


def _set_apart(failed: Sequence[Run], worked: Sequence[Run]) -> bool:
    """Whether one or two parameters mark off a region that holds all the failures, and no trial that worked."""
    among_failures = []  # for each parameter, the trials that worked and lie among the failures
    for name in {name for run in failed for name in run.config}:
        values: list[Any] = [run.config.get(name) for run in failed]
        theirs: dict[int, Any] = {run.id: run.config.get(name) for run in worked}
        if all(type(value) in (int, float) for value in [*values, *theirs.values()]):
            low, high = min(values), max(values)
            among_failures.append({run for run, value in theirs.items() if low <= value <= high})
        else:
            seen = set(map(repr, values))
            among_failures.append({run for run, value in theirs.items() if repr(value) in seen})
    return any(a.isdisjoint(b) for a, b in combinations_with_replacement(among_failures, 2))
