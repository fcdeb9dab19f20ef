import random
from collections import Counter
from dataclasses import dataclass

import pytest

from hyperasha.execution.local.dispatch import Dispatcher
from hyperasha.execution.pool import Crashed, Ended, Fault

ASSERT = Fault("error", "RuntimeError: CUDA error: device-side assert triggered", "")
MISSING = Fault("error", "RuntimeError: No CUDA GPUs are available", "")


@dataclass(eq=False)
class Worker:
    device: str


@dataclass
class Task:
    trial: int


def run(devices, fault_of, seed, trials=40):
    """Play the driver, with tasks that end in a random order. Return the failed trials and the devices set aside."""
    rng, dispatcher = random.Random(seed), Dispatcher(lambda worker, task: None)
    for device in devices:
        dispatcher.add(Worker(device))
    queue, running, failed = list(range(trials)), 0, set()
    counted = Counter()
    while (queue or running) and dispatcher.capacity:
        while queue and running < dispatcher.capacity:
            dispatcher.start(Task(queue.pop(0)))
            running += 1
        trial, worker = rng.choice(list(dispatcher.busy.items()))
        last = dispatcher.judge(trial, Ended(fault=fault_of(trial, worker.device)))
        dispatcher.release(trial)
        running -= 1
        if isinstance(last, Crashed):
            counted[trial] += not last.on_new_device
            assert last.blameless and counted[trial] <= 5  # past that, the driver fails the trial
            queue.insert(0, trial)
        elif last.fault:
            failed.add(trial)
    return failed, "".join(sorted(worker.device for worker in dispatcher.set_aside))


@pytest.mark.parametrize("fault", [ASSERT, MISSING])
@pytest.mark.parametrize(("devices", "bad"), [("01", "1"), ("0123", "13"), ("0011", "00"), ("0123456789", "123456789")])
def test_bad_devices_are_set_aside_and_fail_no_trial(devices, bad, fault):
    for seed in range(50):
        assert run(devices, lambda trial, device: fault if device in bad else None, seed) == (set(), bad)


@pytest.mark.parametrize("devices", ["0", "000", "01", "0123"])
def test_configurations_that_cause_device_errors_fail_and_set_no_device_aside(devices):
    guilty = set(random.Random(0).sample(range(40), 25))
    for seed in range(50):
        assert run(devices, lambda trial, device: ASSERT if trial in guilty else None, seed) == (guilty, "")


@pytest.mark.parametrize("devices", ["0", "000", "012"])
def test_with_no_device_at_all_no_worker_is_left_and_no_trial_fails(devices):
    for seed in range(20):
        assert run(devices, lambda trial, device: MISSING, seed) == (set(), devices)
        assert run(devices, lambda trial, device: MISSING, seed, trials=1) == (set(), devices)
