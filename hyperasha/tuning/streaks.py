"""Streaks of failures among the jobs of one call, and whether their configurations explain them."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

from brackets import Status
from hyperasha.records import FailureKind
from hyperasha.state.ranking import is_penalty
from hyperasha.state.runs import Run
from hyperasha.state.search_state import SearchState

JOBS_REMEMBERED = 10_000


class JobLog:
    """The search's jobs in the order in which they started, since failures often come back sooner than results.

    A job breaks a streak only by getting further than the failures did: a trial that stops at the first rung says
    nothing about a bug in the second epoch.
    """

    def __init__(self, state: SearchState) -> None:
        self._state = state
        self.jobs: deque[tuple[Run, float]] = deque(maxlen=JOBS_REMEMBERED)  # each with its resource at the start
        self.latest_failure: Run | None = None

    def streak(self) -> tuple[list[Run], list[Run]]:
        """The failures that no later job has got past, and the part of them that no running job may yet break up."""
        parts: list[list[Run]] = [[]]  # the latest first
        furthest = -math.inf
        next_start: dict[int, float] = {}
        if (latest := self.latest_failure) is None:
            return [], []
        in_mid_job = len(latest.values) > latest.reports_before_job
        for trial, start in reversed(self.jobs):
            status = Status.PAUSED if trial.id in next_start else trial.status
            end, next_start[trial.id] = next_start.get(trial.id, trial.resource), start
            if status is Status.FAILED:
                if end >= furthest and not _diverged(trial):
                    parts[-1].append(trial)
            elif is_penalty(self._state, trial) or (in_mid_job and start >= latest.resource > 0):
                continue
            elif status is Status.COMPLETED or end > max(start, latest.resource):
                break
            elif status is Status.RUNNING:
                parts.append([])
            elif end > start:
                furthest = max(furthest, end)
        # Until some trial has reported, quick failures prove nothing against slow trials that started before them.
        certain = max(parts, key=len) if self._state.first_report else parts[-1]
        return [trial for part in parts for trial in part][::-1], certain

    def failed_resumes(self) -> list[Run]:
        """The resumed trials that failed before their next report, unless some resumed trial has got that far."""
        failed = {}
        for trial, start in reversed(self.jobs if self.latest_failure else ()):
            if start and trial.resource > start:
                return []
            if start and trial.failure:
                failed[trial.id] = trial
        return list(failed.values())[::-1]


def faults_among(runs: Sequence[Run]) -> list[Run]:
    """The runs that failed, other than by rejecting their configurations."""
    return [run for run in runs if run.failure and run.failure.kind != FailureKind.INVALID_CONFIG]


def _diverged(run: Run) -> bool:
    """The early leaders often have the largest steps, and may all diverge later. That is their own doing."""
    return bool(run.failure and run.failure.kind is FailureKind.NON_FINITE and run.values)


def set_apart(failed: Sequence[Run], worked: Sequence[Run]) -> bool:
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
