"""A Dask task that owns one local worker process for a whole search, and passes its messages on.

It is submitted with no job, so when Dask runs it again after a worker's death, no trial runs twice.
"""

import contextlib
import tempfile
import threading
import time
import weakref
from collections import deque
from pathlib import Path
from typing import IO, Any

from distributed import get_client, get_worker
from distributed.core import Status

from brackets import Decision
from hyperasha.execution.dask import letters
from hyperasha.execution.dask.letters import PIECE, Fetch, Hello, Kill, Leave, Left, Order, Piece, Printed, Ready, Run
from hyperasha.execution.dask.mail import Mailbox
from hyperasha.execution.local import hardware
from hyperasha.execution.local.slots import Slots
from hyperasha.execution.pool import ANSWERED, LAST, Crashed, Message, Saved
from hyperasha.storage import checkpoints, logs
from hyperasha.system import processes

_POLL = 0.1  # seconds between looks for a kill, and at whether the driver is still there
_LOG_INTERVAL = 1.0
_SHUTDOWN_LAG = 1.0


class _Dismissed(Exception):
    """The search is over, the driver is gone, or this Dask worker is closing."""


class _Objective:
    """A search's objective, fetched once for all the relays of a Dask worker."""

    def __init__(self, folder: str) -> None:
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (the last relay to leave closes it)
        self.fetching = threading.Lock()
        self.whole = False
        weakref.finalize(self, self.file.close)


_objectives: weakref.WeakValueDictionary[str, _Objective] = weakref.WeakValueDictionary()
_objectives_lock = threading.Lock()


def relay(driver: str, place: int, places: int, threads: int, gpus: hardware.Gpus) -> None:
    """Serve the driver at the mailbox `driver`, as number `place` of this Dask worker's `places` relays."""
    processes.require_posix("A Dask worker that runs trials", instead="start the Dask worker under WSL")
    env = hardware.environments(places, threads, gpus)[place]
    with (
        tempfile.TemporaryDirectory(prefix="hyperasha-", dir=get_worker().local_directory) as folder,
        contextlib.closing(Mailbox(get_client())) as mailbox,
        contextlib.suppress(ConnectionError),
    ):
        _Relay(mailbox, driver, Path(folder)).serve(env)


class _Relay:
    def __init__(self, mailbox: Mailbox, driver: str, directory: Path) -> None:
        self._mailbox, self._driver, self._directory = mailbox, driver, directory
        self._worker = get_worker()
        self._key = str(self._worker.get_current_task())
        self._state = self._worker.state.tasks[self._key]
        self._orders: deque[Order] = deque()
        self._answers: deque[Any] = deque()
        self._trial: int | None = None
        self._last: Message | None = None
        self._log_sent, self._log_due = 0, 0.0

    def serve(self, env: dict[str, str]) -> None:
        try:
            self._ask(Hello(self._key))
            objective = self._objective()
            with contextlib.closing(Slots(objective.file.fileno(), self._directory, [env], self._pass_on)) as slot:
                self._tell(Ready())
                while True:
                    while not self._orders:
                        self._listen(_POLL)
                    if isinstance(order := self._orders.popleft(), Run):
                        self._run(slot, order)
        except _Dismissed:
            with contextlib.suppress(_Dismissed):
                self._send_log()
            self._tell(Left())

    def _objective(self) -> _Objective:
        with _objectives_lock:
            objective = _objectives.get(self._driver) or _Objective(self._worker.local_directory)
            _objectives[self._driver] = objective
        with objective.fetching:
            if not objective.whole:
                self._fetch(objective.file)
                objective.whole = True
        return objective

    def _run(self, slot: Slots, order: Run) -> None:
        trial = self._trial = order.task.trial
        self._last, self._log_sent = None, 0
        if order.checkpoint is not None:
            with tempfile.TemporaryFile(dir=self._directory) as file:
                self._fetch(file)
                letters.unpack(file, checkpoints.folder(self._directory, trial) / str(order.checkpoint))
        slot.wait(0)  # if the process died while idle, that is not this trial's crash
        slot.start(order.task)
        while self._last is None:
            slot.wait(_POLL)
            self._listen(0)
            if self._last is None and self._orders and isinstance(self._orders[0], Kill):
                slot.kill(trial)
                break
            if time.monotonic() >= self._log_due:
                self._send_log()
        self._send_log()
        if isinstance(self._last, Crashed):
            # Slurm signals all of a job's processes. If the Dask worker goes too, the trial is not to blame.
            deadline = time.monotonic() + _SHUTDOWN_LAG
            while time.monotonic() < deadline:
                self._listen(_POLL)
        if self._last is not None:
            self._tell(self._last)
        self._trial = None
        checkpoints.prune(self._directory, trial)
        logs.path(self._directory, trial).unlink(missing_ok=True)

    def _pass_on(self, trial: int, message: Message) -> Decision:
        if isinstance(message, Saved):
            with tempfile.TemporaryFile(dir=self._directory) as file:
                letters.pack(checkpoints.folder(self._directory, trial) / str(message.resource), file)
                while data := file.read(PIECE):
                    self._ask(Piece(data))
        if isinstance(message, ANSWERED):
            return Decision(self._ask(message))
        if isinstance(message, LAST):
            self._last = message  # the log goes first
        else:
            self._tell(message)
        return Decision.CONTINUE

    def _fetch(self, file: IO[bytes]) -> None:
        while file.write(self._ask(Fetch(file.tell()))) == PIECE:
            pass
        file.flush()

    def _send_log(self) -> None:
        if self._trial is None:
            return
        with contextlib.suppress(FileNotFoundError), logs.path(self._directory, self._trial).open("rb") as log:
            # Only up to its present end, or a trial that prints without pause would never be heard again.
            end = log.seek(0, 2)
            log.seek(self._log_sent)
            while self._log_sent < end and (data := log.read(PIECE)):
                self._log_sent += len(data)
                (self._ask if len(data) == PIECE else self._tell)(Printed(data))
        self._log_due = time.monotonic() + _LOG_INTERVAL

    def _tell(self, body: object) -> None:
        self._mailbox.send(self._driver, (self._mailbox.address, self._trial, body))

    def _ask(self, body: object) -> Any:
        self._tell(body)
        while not self._answers:
            self._listen(_POLL)
        return self._answers.popleft()

    def _listen(self, timeout: float) -> None:
        for letter in self._mailbox.receive(timeout):
            (self._orders if isinstance(letter, Order) else self._answers).append(letter)
        # Dask stops no running code, but it marks the task as cancelled once its client is gone.
        wanted = self._state.state == "executing" and self._worker.status in (Status.running, Status.paused)
        if not wanted or (self._orders and isinstance(self._orders[-1], Leave)):
            raise _Dismissed
