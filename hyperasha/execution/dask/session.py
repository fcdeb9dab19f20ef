"""The driver's end: keep a relay in each free place of the cluster, and keep their files in the run folder."""

import contextlib
import math
import tempfile
import time
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from distributed import Future, KilledWorker

from brackets import Decision
from hyperasha.execution.dask import letters
from hyperasha.execution.dask.letters import PIECE, Fetch, Hello, Kill, Leave, Left, Piece, Printed, Ready, Run
from hyperasha.execution.dask.mail import Mailbox
from hyperasha.execution.dask.relay import relay
from hyperasha.execution.local import payload
from hyperasha.execution.pool import (
    ANSWERED,
    LAST,
    Crashed,
    Ended,
    Fatal,
    Handler,
    Message,
    Saved,
    Session,
    Started,
    Task,
)
from hyperasha.storage import checkpoints, logs
from hyperasha.trial import Objective, Report

if TYPE_CHECKING:
    from hyperasha.execution.dask.pool import DaskPool

_ROLL_CALL = 1.0  # seconds between looks at which Dask workers there are
_PATIENCE = 60.0  # seconds without a worker before a warning
_LEAVING_TIME = 10.0
# A trial may be what brings its machines down. After this many without a new checkpoint, a loss is its crash.
_FREE_LOSSES = 3


@dataclass(eq=False)
class _Relay:
    worker: str
    place: int
    future: "Future[None]"
    address: str = ""  # its mailbox, once it has said hello
    trial: int | None = None
    started: bool = False
    reached: float = 0
    parcel: IO[bytes] | None = None  # a packed checkpoint on its way to or from it

    def drop_parcel(self) -> None:
        if self.parcel is not None:
            self.parcel.close()
            self.parcel = None


class DaskSession(Session):
    """One search's relays."""

    def __init__(self, pool: "DaskPool", objective: Objective, directory: Path, handler: Handler) -> None:
        self._pool, self._client, self._directory, self._handler = pool, pool.client, directory, handler
        self._limit = pool.n_jobs if pool.n_jobs > 0 else math.inf
        self._submitted: dict[str, _Relay] = {}  # by the key of the Dask task
        self._joined: dict[str, _Relay] = {}  # by address
        self._idle: list[_Relay] = []
        self._busy: dict[int, _Relay] = {}  # by trial
        self._losses: Counter[int] = Counter()
        self._demand: Future[int] | None = None
        self._roll_call_due, self._warning_due = 0.0, time.monotonic() + _PATIENCE
        logs.path(directory, 0).parent.mkdir(exist_ok=True)
        with contextlib.ExitStack() as stack:
            self._objective = stack.enter_context(tempfile.TemporaryFile())
            payload.dump(objective, self._objective, same_disk=False)
            self._mailbox = stack.enter_context(contextlib.closing(Mailbox(self._client, busy=True)))
            self._owned = stack.pop_all()

    @property
    def capacity(self) -> int:
        return len(self._idle) + len(self._busy)

    def start(self, task: Task) -> None:
        link = self._busy[task.trial] = self._idle.pop()
        link.trial, link.started, link.reached = task.trial, False, task.start
        link.drop_parcel()
        resource, folder = checkpoints.latest(self._directory, task.trial, task.start) or (None, None)
        checkpoints.prune(self._directory, task.trial, keep=[folder])
        if folder is not None:
            letters.pack(folder, self._parcel(link))
        self._mailbox.send(link.address, Run(task, resource))

    def wait(self, timeout: float) -> None:
        for address, trial, body in self._mailbox.receive(min(timeout, self._roll_call_due - time.monotonic())):
            if isinstance(body, Hello):
                self._admit(address, body.key)
            elif link := self._joined.get(address):
                self._read(link, trial, body)
        if time.monotonic() >= self._roll_call_due:
            self._call_the_roll()
            self._roll_call_due = time.monotonic() + _ROLL_CALL

    def kill(self, trial: int) -> None:
        self._mailbox.send(self._busy[trial].address, Kill())
        self._free(self._busy[trial])

    def close(self) -> None:
        with self._owned:
            try:
                with contextlib.suppress(OSError):  # with the scheduler gone, the relays end by themselves
                    self._see_off()
            finally:
                for link in list(self._submitted.values()):
                    self._drop(link)
                if self._demand is not None:
                    self._demand.release()

    def _see_off(self) -> None:
        """Wait for the relays to end their processes and send the rest of their logs."""
        staying, deadline = set(self._joined), time.monotonic() + _LEAVING_TIME
        if self._client.status != "running":
            return
        for address in staying:
            self._mailbox.send(address, Leave())
        while staying and time.monotonic() < deadline:
            for address, trial, body in self._mailbox.receive(deadline - time.monotonic()):
                if isinstance(body, Printed) and address in staying:
                    logs.append(self._directory, trial, body.data)
                elif isinstance(body, Left):
                    staying.discard(address)

    # Who is there

    def _call_the_roll(self) -> None:
        if self._client.status != "running":
            raise ConnectionError(f"lost the connection to the Dask scheduler: the client is {self._client.status}")
        threads = self._client.nthreads()
        for link in list(self._submitted.values()):
            error = link.future.exception() if link.future.status == "error" and link.worker in threads else None
            if error is not None and not isinstance(error, KilledWorker):
                raise RuntimeError(f"the Dask worker {link.worker} can't run trials: {error!r}") from error
            if link.future.done() or link.worker not in threads:
                self._lose(link)
        if len(self._joined) < self._limit:
            self._recruit(threads)
        if self.capacity:
            self._warning_due = time.monotonic() + _PATIENCE
        elif time.monotonic() >= self._warning_due:
            self._warning_due = math.inf
            problem = "has no thread that is ready for a trial" if threads else "has no workers"
            warnings.warn(f"the Dask cluster {problem}; the search is waiting", stacklevel=1)

    def _recruit(self, threads: dict[str, int]) -> None:
        """Offer a relay to every place. Under `n_jobs` the first to start stay, since others may be in use."""
        taken = {(link.worker, link.place) for link in self._submitted.values()}
        for worker, count in threads.items():
            places = max(1, count // self._pool.threads)
            for place in range(places):
                if (worker, place) not in taken:
                    arguments = self._mailbox.address, place, places, self._pool.threads, self._pool.gpus
                    future = self._client.submit(relay, *arguments, workers=[worker], pure=False)
                    self._submitted[str(future.key)] = _Relay(worker, place, future)
        # An adaptive cluster grows only while some task waits for a thread.
        if self._demand is None or self._demand.done():
            self._demand = self._client.submit(int, pure=False, priority=-1)

    def _admit(self, address: str, key: str) -> None:
        link = self._submitted.get(key)
        if link is None:  # dismissed already, which Dask will tell it
            return
        if link.address:  # Dask ran the task again, on a new worker with the old one's address
            self._lose(link)
            return
        link.address = address
        self._joined[address] = link
        self._mailbox.send(address, None)
        if len(self._joined) >= self._limit:
            for spare in [other for other in self._submitted.values() if not other.address]:
                self._drop(spare)

    def _lose(self, link: _Relay, suspect: bool = True) -> None:
        trial = link.trial
        self._drop(link)
        if trial is not None:
            self._losses[trial] += suspect
            blameless = not suspect or self._losses[trial] <= _FREE_LOSSES
            self._handler(trial, Crashed(f"the Dask worker {link.worker} was lost", blameless))

    def _drop(self, link: _Relay) -> None:
        del self._submitted[str(link.future.key)]
        link.future.release()
        link.drop_parcel()
        if link.trial is not None:
            del self._busy[link.trial]
        elif link in self._idle:
            self._idle.remove(link)
        if self._joined.pop(link.address, None) and self._client.status == "running":
            self._mailbox.forget(link.address)

    def _free(self, link: _Relay) -> None:
        assert link.trial is not None
        del self._busy[link.trial]
        link.trial = None
        link.drop_parcel()
        self._idle.append(link)

    # What they say

    def _read(self, link: _Relay, trial: Any, body: Any) -> None:
        answer = partial(self._mailbox.send, link.address)
        match body:
            case Ready():
                self._idle.append(link)
            case Left():
                self._lose(link, suspect=link.started)
            case Printed(data):
                logs.append(self._directory, trial, data)
                if len(data) == PIECE:
                    answer(None)
            case _ if trial != link.trial:  # sent before the relay learnt that its trial is killed
                if isinstance(body, (Piece, *ANSWERED)):
                    answer(Decision.STOP)
            case Fetch(offset):
                file = link.parcel or self._objective
                file.seek(offset)
                answer(file.read(PIECE))
            case Piece(data):
                self._parcel(link).write(data)
                answer(None)
            case _:
                self._follow(link, trial, body)
                decision = self._handler(trial, body)
                if isinstance(body, ANSWERED):
                    answer(decision)

    def _follow(self, link: _Relay, trial: int, message: Message) -> None:
        """Bring the run folder to the state that a local worker leaves it in when it sends `message`."""
        match message:
            case Started():
                link.started = True
                link.drop_parcel()
            case Report():
                link.reached = max(link.reached, message.resource)
            case Saved(resource):
                try:
                    new = checkpoints.write(
                        self._directory, trial, resource, partial(letters.unpack, self._parcel(link))
                    )
                except checkpoints.DiskFull as error:
                    raise OSError(str(error)) from error
                link.drop_parcel()
                self._losses.pop(trial, None)
                # The last checkpoint comes before its report, and until then the one before it is needed.
                self._prune(trial, link.reached, new)
            case Ended():
                self._prune(trial, math.inf)
            case Fatal(problem):
                problem.add_note(f"This happened on the Dask worker {link.worker}.")
        if isinstance(message, LAST):
            self._free(link)

    def _prune(self, trial: int, reached: float, *keep: Path) -> None:
        if latest := checkpoints.latest(self._directory, trial, reached):
            checkpoints.prune(self._directory, trial, keep=[latest[1], *keep])

    def _parcel(self, link: _Relay) -> IO[bytes]:
        # Not in the system's temporary folder, which is often small.
        link.parcel = link.parcel or tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
        return link.parcel
