"""The inside of a worker process: load the objective once, then run tasks until the driver disconnects."""

import atexit
import faulthandler
import multiprocessing
import os
import sys
import threading
import time
import traceback
from pathlib import Path

from brackets import Decision
from hyperasha.execution.call import execute
from hyperasha.execution.local import joblib_internals, payload, script
from hyperasha.execution.local.children import ScriptNames
from hyperasha.execution.local.health import Health
from hyperasha.execution.local.wire import Wire
from hyperasha.execution.pool import ANSWERED, Ended, Fatal, Message, Started
from hyperasha.storage import logs
from hyperasha.system import signals


def serve(incoming: int, outgoing: int, signal_channel: int, payload_fd: int, directory: Path, mark: str) -> None:
    """Be a worker. The arguments are the other ends of what `Worker` holds."""
    signals.leave_terminal()
    wire = Wire(incoming, outgoing)
    signals.forward_to(signal_channel)
    signals.stop_forwarding_in_forks()
    # Data loaders and vectorised environments fail under the start method that loky leaves.
    multiprocessing.set_start_method(None, force=True)
    joblib_internals.divide_threads_among_nested_workers()
    faulthandler.enable()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    _run_tasks(wire, signal_channel, payload_fd, directory, Health(mark))
    # Before Python 3.13, multiprocessing first waits for our children, but a nested pool ends only in these
    # two steps. So take them now, in the order of an ordinary script's exit.
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()


def _run_tasks(wire: Wire, signal_channel: int, payload_fd: int, directory: Path, health: Health) -> None:
    pid, is_first_task = os.getpid(), True

    def send(message: Message) -> Decision:
        if os.getpid() != pid:
            raise RuntimeError("trial.report must be called in the objective's own process, not in a child")
        try:
            if is_first_task or not isinstance(message, Started):  # `Slots` knows when a later task starts
                wire.send(message)
            if not isinstance(message, ANSWERED):
                return Decision.CONTINUE
            decision: Decision = wire.receive()
        except OSError:  # the driver is gone, and the guard is about to kill us
            os._exit(1)
        return decision

    try:
        objective, setup = payload.load(payload_fd)
    except BaseException:
        send(Fatal(RuntimeError(f"a worker process could not load the objective:\n\n{traceback.format_exc()}")))
        return
    if setup.start_method:
        multiprocessing.set_start_method(setup.start_method, force=True)
    script_names = ScriptNames(payload_fd, setup)
    while True:
        try:
            task = wire.receive()
        except OSError:
            return
        began = time.monotonic()
        signals.forward_to(signal_channel)
        try:
            with logs.capture(directory, task.trial):
                last = execute(objective, script_names.add_config(task), directory, send)
        except OSError as error:  # the log can't be opened
            last = Fatal(error)
        if os.getpid() != pid:  # the objective forked, and the child came back this way too
            os._exit(0)
        if isinstance(last, Ended):
            if last.fault is not None:
                last = last._replace(fault=script.with_advice(last.fault))
            if health.needs_replacing(last.fault, began):
                send(last._replace(retire=True))
                return
        send(last)
        is_first_task = False
