"""A Dask task that owns one local worker process for a whole search, and passes its messages on.

It is submitted with no job, so when Dask runs it again after a worker's death, no trial runs twice.
"""

import contextlib
import socket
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
from hyperasha.execution.dask import archive, messages
from hyperasha.execution.dask.mailbox import Mailbox
from hyperasha.execution.local import hardware
from hyperasha.execution.local.slots import Slots
from hyperasha.execution.pool import ANSWERED, LAST, Crashed, Message, Saved
from hyperasha.storage import checkpoints, logs
from hyperasha.system import gpus as machine
from hyperasha.system import processes

_POLL_INTERVAL = 0.1  # seconds between checks for a kill, and for whether the driver is still there
_LOG_INTERVAL = 1.0
_CRASH_DELAY = 1.0


class _Cancelled(Exception):
    """The search is over, the driver is gone, or this Dask worker is closing."""


class _Payload:
    """A search's objective, fetched once for all the relays of a Dask worker."""

    def __init__(self, folder: str) -> None:
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (the last relay to exit closes it)
        self.fetching = threading.Lock()
        self.complete = False
        weakref.finalize(self, self.file.close)


_payloads: weakref.WeakValueDictionary[str, _Payload] = weakref.WeakValueDictionary()  # by the driver's address
_payloads_lock = threading.Lock()


def relay(driver: str, relays: int, threads: int, gpus: hardware.Gpus) -> None:
    """Serve the driver whose mailbox is at `driver`, as one of this Dask worker's `relays`."""
    processes.require_posix("A Dask worker that runs trials", instead="start the Dask worker under WSL")
    with (
        tempfile.TemporaryDirectory(prefix="hyperasha-", dir=get_worker().local_directory) as folder,
        contextlib.closing(Mailbox(get_client())) as mailbox,
        contextlib.suppress(ConnectionError),
    ):
        _Relay(mailbox, driver, Path(folder)).serve(relays, threads, gpus)


class _Relay:
    def __init__(self, mailbox: Mailbox, driver: str, directory: Path) -> None:
        self._mailbox, self._driver, self._directory = mailbox, driver, directory
        self._worker = get_worker()
        self._key = str(self._worker.get_current_task())
        self._task_state = self._worker.state.tasks[self._key]
        self._instructions: deque[messages.Instruction] = deque()
        self._answers: deque[Any] = deque()
        self._trial: int | None = None
        self._last: Message | None = None
        self._log_sent, self._log_due = 0, 0.0

    def serve(self, relays: int, threads: int, gpus: hardware.Gpus) -> None:
        try:
            welcome: messages.Welcome = self._ask(messages.Hello(self._key, (socket.gethostname(), machine.preset())))
            neighbours = max(0, welcome.group_size - relays)
            share = hardware.shares(relays, threads, gpus, neighbours)[welcome.rank]
            payload = self._payload()
            slot = Slots(payload.file.fileno(), self._directory, [share], self._forward, judge_gpu_errors=False)
            with contextlib.closing(slot):
                self._send(messages.Ready(share.device))
                while True:
                    while not self._instructions:
                        self._receive(_POLL_INTERVAL)
                    if isinstance(instruction := self._instructions.popleft(), messages.RunTask):
                        self._run(slot, instruction)
        except _Cancelled:
            with contextlib.suppress(_Cancelled):
                self._send_log()
            self._send(messages.Exited())

    def _payload(self) -> _Payload:
        with _payloads_lock:
            payload = _payloads.get(self._driver) or _Payload(self._worker.local_directory)
            _payloads[self._driver] = payload
        with payload.fetching:
            if not payload.complete:
                self._fetch(payload.file)
                payload.complete = True
        return payload

    def _run(self, slot: Slots, instruction: messages.RunTask) -> None:
        trial = self._trial = instruction.task.trial
        self._last, self._log_sent = None, 0
        if instruction.checkpoint is not None:
            with tempfile.TemporaryFile(dir=self._directory) as file:
                self._fetch(file)
                archive.unpack(file, self._directory, trial, instruction.checkpoint)
        slot.wait(0)  # if the process died while idle, that is not this trial's crash
        slot.start(instruction.task)
        while self._last is None:
            slot.wait(_POLL_INTERVAL)
            self._receive(0)
            if self._last is None and self._instructions and isinstance(self._instructions[0], messages.KillTask):
                slot.kill(trial)
                break
            if time.monotonic() >= self._log_due:
                self._send_log()
        self._send_log()
        if isinstance(self._last, Crashed):
            # Slurm signals all of a job's processes. If the Dask worker is about to go too, then the driver
            # should hear of that, and neither blame the trial nor send it back here.
            deadline = time.monotonic() + _CRASH_DELAY
            while time.monotonic() < deadline:
                self._receive(_POLL_INTERVAL)
        if self._last is not None:
            self._send(self._last)
        self._trial = None
        checkpoints.prune(self._directory, trial)
        logs.path(self._directory, trial).unlink(missing_ok=True)

    def _forward(self, trial: int, message: Message) -> Decision:
        if isinstance(message, Saved):
            self._send_checkpoint(trial, message.resource)
        if isinstance(message, ANSWERED):
            return Decision(self._ask(message))
        if isinstance(message, LAST):
            self._last = message  # the rest of the log goes first
        else:
            self._send(message)
        return Decision.CONTINUE

    def _fetch(self, file: IO[bytes]) -> None:
        while file.write(self._ask(messages.Fetch(file.tell()))) == messages.CHUNK_SIZE:
            pass
        file.flush()

    def _send_checkpoint(self, trial: int, resource: float) -> None:
        saved = checkpoints.latest(self._directory, trial, resource)
        assert saved is not None
        with tempfile.TemporaryFile(dir=self._directory) as file:
            archive.pack(saved[1], file)
            while data := file.read(messages.CHUNK_SIZE):
                self._ask(messages.CheckpointChunk(data))

    def _send_log(self) -> None:
        if self._trial is None:
            return
        with contextlib.suppress(FileNotFoundError), logs.path(self._directory, self._trial).open("rb") as log:
            # Only up to its present end, or a trial that prints without pause would never be heard again.
            end = log.seek(0, 2)
            log.seek(self._log_sent)
            while self._log_sent < end and (data := log.read(messages.CHUNK_SIZE)):
                self._log_sent += len(data)
                (self._ask if len(data) == messages.CHUNK_SIZE else self._send)(messages.LogChunk(data))
        self._log_due = time.monotonic() + _LOG_INTERVAL

    def _send(self, message: object) -> None:
        self._mailbox.send(self._driver, (self._mailbox.address, self._trial, message))

    def _ask(self, message: object) -> Any:
        self._send(message)
        while not self._answers:
            self._receive(_POLL_INTERVAL)
        return self._answers.popleft()

    def _receive(self, timeout: float) -> None:
        for message in self._mailbox.receive(timeout):
            (self._instructions if isinstance(message, messages.Instruction) else self._answers).append(message)
        # Dask stops no running code, but it marks the task as cancelled once its client is gone.
        wanted = self._task_state.state == "executing" and self._worker.status in (Status.running, Status.paused)
        if not wanted or (self._instructions and isinstance(self._instructions[-1], messages.Exit)):
            raise _Cancelled
