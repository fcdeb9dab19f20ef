"""The one account of resource, seconds, workers and limits."""

from hyperasha.records import Limits, Phase
from hyperasha.state.runs import Run


class Ledger:
    """What a search may spend and has spent. Only `SearchState.apply` changes it.

    Training that a run repeats after an interruption is not counted again, so no fault uses up the budget.
    """

    def __init__(self) -> None:
        self.limits = Limits()  # the search's
        self.limits_in_force = self.limits  # none, in a call that only retrains
        self.used: float = 0
        #: By phase: the part of `used` that no running run accounts for.
        self.settled: dict[Phase, float] = dict.fromkeys(Phase, 0)
        self.used_at_reopening: float = 0
        self.time_at_reopening = 0.0
        self.longest_step: float = 0  # the most resource between two reports
        self.furthest: float = 0  # the most resource that a run had when it left a worker
        self.time = 0.0
        self.busy = 0.0  # the seconds of all jobs that have ended
        self.on_worker: dict[int, Run] = {}
        self._peak_workers = 0
        self._peak_workers_before = 0

    @property
    def workers(self) -> int:
        """The most runs that this call has had on workers at once.

        A call takes up its workers one by one. Until its first job ends, expect as many as the call before had.
        """
        return max(1, self._peak_workers, self._peak_workers_before)

    def one_report_per_worker(self, except_for: int) -> float:
        """How far the budget may be exceeded by reports that land past their targets, on all workers but some."""
        return max(0, self.workers - except_for) * self.longest_step

    def open_session(self, limits: Limits, only_retrains: bool, time: float) -> None:
        self.time = time
        workers = self.workers
        for run in list(self.on_worker.values()):
            self.leave_worker(run)
        self.limits, self.limits_in_force = limits, Limits() if only_retrains else limits
        self._peak_workers, self._peak_workers_before = 0, workers

    def take_worker(self, run: Run, time: float) -> None:
        if run.id in self.on_worker:
            raise ValueError(f"run {run.id} has a worker already")
        self.time = run.clock = time
        run.times += (time,)
        run.attempt += 1
        run.hold_reports_in(list)
        run.reports_before_job = len(run.values)
        self.on_worker[run.id] = run
        if len(self.on_worker) > self._peak_workers:
            self._peak_workers = len(self.on_worker)

    def leave_worker(self, run: Run) -> None:
        if self.on_worker.pop(run.id, None) is not None:
            self.busy += self.time - run.times[-1]
            run.times += (self.time,)
            run.used_after = self.used
            run.hold_reports_in(tuple)
            self._peak_workers_before = 0
            if run.resource > self.furthest:
                self.furthest = run.resource
