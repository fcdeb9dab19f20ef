"""The driver's end: keep a relay in each free thread of the cluster, and keep their files in the run folder."""

import contextlib
import itertools
import math
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from distributed import Future, KilledWorker
from distributed.comm.addressing import get_address_host

from brackets import Decision
from hyperasha.execution.dask import archive, messages
from hyperasha.execution.dask.mailbox import Mailbox
from hyperasha.execution.dask.relay import relay
from hyperasha.execution.local import payload
from hyperasha.execution.local.dispatch import Dispatcher
from hyperasha.execution.pool import ANSWERED, Crashed, Ended, Fatal, Handler, Message, Saved, Session, Started, Task
from hyperasha.storage import checkpoints, logs
from hyperasha.trial import Objective

if TYPE_CHECKING:
    from hyperasha.execution.dask.pool import DaskPool

_WORKER_CHECK_INTERVAL = 1.0  # seconds
_WARN_AFTER = 60.0  # seconds without a worker
_NEIGHBOUR_WAIT = 2.0  # seconds for a host's other relays to say which GPUs they see
_EXIT_TIMEOUT = 10.0


@dataclass(eq=False)
class _Link:
    """What the driver knows about one relay."""

    worker: str  # the Dask worker's address
    host: str
    future: "Future[None]"
    address: str = ""  # its mailbox, once it has said hello
    gpu_group: Hashable = None
    rank: int | None = None  # within that group
    device: Hashable = None
    task: Task | None = None
    archive: IO[bytes] | None = None  # of a checkpoint on its way to or from the relay

    def close_archive(self) -> None:
        if self.archive is not None:
            with contextlib.suppress(OSError):  # on a full disk, closing tries once more to write
                self.archive.close()
            self.archive = None


class DaskSession(Session):
    """One search's relays."""

    def __init__(self, pool: "DaskPool", objective: Objective, directory: Path, handler: Handler) -> None:
        self._pool, self._client, self._directory, self._handler = pool, pool.client, directory, handler
        self._limit = pool.n_jobs if pool.n_jobs > 0 else math.inf
        self._submitted: dict[str, _Link] = {}  # by the key of the Dask task
        self._joined: dict[str, _Link] = {}  # by address
        self._welcome_due: dict[_Link, float] = {}
        self._dispatcher = Dispatcher(self._launch)
        self._waiting_task: Future[int] | None = None
        self._worker_check_due, self._warning_due = 0.0, time.monotonic() + _WARN_AFTER
        logs.path(directory, 0).parent.mkdir(exist_ok=True)
        with contextlib.ExitStack() as stack:
            self._payload = stack.enter_context(tempfile.TemporaryFile())
            payload.dump(objective, self._payload, same_disk=False)
            self._mailbox = stack.enter_context(contextlib.closing(Mailbox(self._client, batched=True)))
            self._owned = stack.pop_all()

    @property
    def capacity(self) -> int:
        return self._dispatcher.capacity

    def start(self, task: Task) -> None:
        self._dispatcher.start(task)

    def wait(self, timeout: float) -> None:
        for address, trial, message in self._mailbox.receive(min(timeout, self._worker_check_due - time.monotonic())):
            if isinstance(message, messages.Hello):
                self._admit(address, message)
            elif link := self._joined.get(address):
                self._handle(link, trial, message)
        if self._welcome_due:
            self._welcome()
        if time.monotonic() >= self._worker_check_due:
            self._check_workers()
            self._worker_check_due = time.monotonic() + _WORKER_CHECK_INTERVAL

    def kill(self, trial: int) -> None:
        if link := self._dispatcher.busy.get(trial):
            self._mailbox.send(link.address, messages.KillTask())
        self._release(trial)

    def close(self) -> None:
        with self._owned:
            try:
                with contextlib.suppress(OSError):  # with the scheduler gone, the relays end by themselves
                    self._stop_relays()
            finally:
                for link in list(self._submitted.values()):
                    self._forget(link)
                if self._waiting_task is not None:
                    self._waiting_task.release()

    # Relays that come and go

    def _check_workers(self) -> None:
        if self._client.status != "running":
            raise ConnectionError(f"lost the connection to the Dask scheduler: the client is {self._client.status}")
        threads = self._client.nthreads()
        for link in list(self._submitted.values()):
            error = link.future.exception() if link.future.status == "error" and link.worker in threads else None
            if error is not None and not isinstance(error, KilledWorker):
                kind = OSError if isinstance(error, OSError) else RuntimeError  # a full disk is an OSError anywhere
                raise kind(f"the Dask worker {link.worker} can't run trials: {error!r}") from error
            if link.future.done() or link.worker not in threads:
                self._lose(link)
        if not self._has_enough_relays():
            self._submit_relays(threads)
        if self._submitted and len(self._dispatcher.set_aside) == len(self._submitted):
            raise self._dispatcher.no_usable_worker()
        if self.capacity:
            self._warning_due = time.monotonic() + _WARN_AFTER
        elif time.monotonic() >= self._warning_due:
            self._warning_due = math.inf
            problem = "has no thread that is ready for a trial" if threads else "has no workers"
            warnings.warn(f"the Dask cluster {problem}; the search is waiting", stacklevel=1)

    def _has_enough_relays(self) -> bool:
        return len(self._joined) - len(self._dispatcher.set_aside) >= self._limit

    def _submit_relays(self, threads: dict[str, int]) -> None:
        """Fill every Dask worker. Under `n_jobs` the first relays to start stay, since some threads may be in use."""
        present = Counter(link.worker for link in self._submitted.values())
        for worker, count in threads.items():
            relays = max(1, count // self._pool.threads)
            arguments = self._mailbox.address, min(relays, self._limit), self._pool.threads, self._pool.gpus
            for _ in range(relays - present[worker]):
                future = self._client.submit(relay, *arguments, workers=[worker], pure=False)
                self._submitted[str(future.key)] = _Link(worker, get_address_host(worker), future)
        # An adaptive cluster grows only while some task waits for a thread.
        if self._waiting_task is None or self._waiting_task.done():
            self._waiting_task = self._client.submit(int, pure=False, priority=-1)

    def _admit(self, address: str, hello: messages.Hello) -> None:
        link = self._submitted.get(hello.key)
        if link is None:  # cancelled already, which Dask will tell it
            return
        if link.address:  # Dask ran the task again, on a new worker with the old one's address
            self._lose(link)
            return
        link.address, link.gpu_group = address, hello.gpu_group
        self._joined[address] = link
        self._welcome_due[link] = time.monotonic() + _NEIGHBOUR_WAIT
        if self._has_enough_relays():
            for spare in [other for other in self._submitted.values() if not other.address]:
                self._forget(spare)

    def _welcome(self) -> None:
        """Number the relays that see the same GPUs, so that two Dask workers on a host don't both take the first."""
        hosts_still_starting = {link.host for link in self._submitted.values() if not link.address}
        for link, due in list(self._welcome_due.items()):
            if link.host not in hosts_still_starting or time.monotonic() >= due:
                del self._welcome_due[link]
                ranks = [other.rank for other in self._joined.values() if other.gpu_group == link.gpu_group]
                link.rank = next(rank for rank in itertools.count() if rank not in ranks)
                self._mailbox.send(link.address, messages.Welcome(link.rank, len(ranks)))

    def _lose(self, link: _Link) -> None:
        self._forget(link)
        self._dispatcher.remove(link)
        if link.task is not None:
            self._handler(link.task.trial, Crashed(f"the Dask worker {link.worker} was lost", blameless=True))

    def _forget(self, link: _Link) -> None:
        del self._submitted[str(link.future.key)]
        link.future.release()
        link.close_archive()
        self._welcome_due.pop(link, None)
        if self._joined.pop(link.address, None) and self._client.status == "running":
            self._mailbox.forget(link.address)

    def _stop_relays(self) -> None:
        """Wait for the relays to end their processes and send the rest of their logs."""
        running, deadline = set(self._joined), time.monotonic() + _EXIT_TIMEOUT
        if self._client.status != "running":
            return
        for address in running:
            self._mailbox.send(address, messages.Exit())
        while running and time.monotonic() < deadline:
            for address, trial, message in self._mailbox.receive(deadline - time.monotonic()):
                if isinstance(message, messages.LogChunk) and address in running:
                    logs.append(self._directory, trial, message.data)
                elif isinstance(message, messages.Exited):
                    running.discard(address)

    # Tasks and their messages

    def _launch(self, link: _Link, task: Task) -> None:
        link.task = task
        resource, folder = checkpoints.latest(self._directory, task.trial, task.start) or (None, None)
        checkpoints.prune(self._directory, task.trial, keep=[folder])
        if folder is not None:
            archive.pack(folder, self._archive(link))
        self._mailbox.send(link.address, messages.RunTask(task, resource))

    def _handle(self, link: _Link, trial: Any, message: Any) -> None:
        answer = partial(self._mailbox.send, link.address)
        match message:
            case messages.Ready(device):
                link.device = link.worker, device  # under Slurm, two jobs on a host each have their own "0"
                self._dispatcher.add(link)
            case messages.Exited():
                self._lose(link)
            case messages.LogChunk(data):
                logs.append(self._directory, trial, data)
                if len(data) == messages.CHUNK_SIZE:
                    answer(None)
            case _ if trial != (link.task and link.task.trial):  # sent before the relay learnt of a kill
                if isinstance(message, (messages.CheckpointChunk, *ANSWERED)):
                    answer(Decision.STOP)
            case messages.Fetch(offset):
                file = link.archive or self._payload
                file.seek(offset)
                answer(file.read(messages.CHUNK_SIZE))
            case messages.CheckpointChunk(data):
                self._archive(link).write(data)
                answer(None)
            case Ended() | Crashed() | Fatal():
                self._finish(link, trial, message)
            case _:
                if isinstance(message, Started):
                    link.close_archive()
                elif isinstance(message, Saved):
                    self._store_checkpoint(link, message.resource)
                decision = self._handler(trial, message)
                if isinstance(message, ANSWERED):
                    answer(decision)

    def _store_checkpoint(self, link: _Link, resource: float) -> None:
        task = link.task
        assert task is not None
        new = archive.unpack(self._archive(link), self._directory, task.trial, resource)
        link.close_archive()
        # The one before stays until the task has ended. This one's report may not be in the journal yet,
        # and a trial that is interrupted at max_resource resumes from below it.
        below = math.nextafter(min(resource, task.rungs[-1]), -math.inf)
        _, previous = checkpoints.latest(self._directory, task.trial, below) or (None, None)
        checkpoints.prune(self._directory, task.trial, keep=[new, previous])

    def _finish(self, link: _Link, trial: int, last: Message) -> None:
        if isinstance(last, Fatal) and (isinstance(last.error, OSError) or type(last.error) is RuntimeError):
            last.error.add_note(f"This happened on the Dask worker {link.worker}.")
        last = self._dispatcher.judge(trial, last)
        self._release(trial)
        self._handler(trial, last)
        if isinstance(last, Ended) and last.fault is None and (newest := checkpoints.latest(self._directory, trial)):
            checkpoints.prune(self._directory, trial, keep=[newest[1]])

    def _release(self, trial: int) -> None:
        if link := self._dispatcher.busy.get(trial):
            link.task = None
            link.close_archive()
        self._dispatcher.release(trial)

    def _archive(self, link: _Link) -> IO[bytes]:
        # Not in the system's temporary folder, which is often small.
        link.archive = link.archive or tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
        return link.archive
