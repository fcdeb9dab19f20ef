import pytest

from hyperasha.execution.local import hardware


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch):
    for name in "CUDA_VISIBLE_DEVICES", *hardware.THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(hardware, "cores", lambda: 16)


@pytest.mark.parametrize(
    ("gpus", "visible", "expected"),
    [
        (None, "3", None),
        (2, None, ["0", "1", "0", "1"]),
        (1, None, ["0"] * 4),
        (0, None, [""] * 4),
        (0.5, None, ["0", "0", "1", "1"]),
        (1 / 3, None, ["0", "0", "0", "1"]),
        ([2, 3], None, ["2", "3", "2", "3"]),
        (2, "4,6,7", ["4", "6", "4", "6"]),
        ([1], "GPU-a, GPU-b", ["GPU-b"] * 4),
        (["6"], "4,6", ["6"] * 4),
    ],
)
def test_gpus_are_dealt_from_the_visible_devices(monkeypatch, gpus, visible, expected):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert hardware.devices(gpus, 4) == expected


@pytest.mark.parametrize("gpus", [3, [2], ["5"], 1.0, -1, [-1], 1.5, "0,1", True, [None]])
def test_gpus_that_are_not_visible_or_make_no_sense_are_refused(monkeypatch, gpus):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    with pytest.raises((ValueError, TypeError), match="gpus must"):
        hardware.devices(gpus, 4)


@pytest.mark.parametrize(
    ("threads", "workers", "preset", "expected"),
    [
        (None, 4, None, "4"),
        (None, 32, None, "1"),
        (None, 4, "2", "2"),
        (None, 4, "16", "4"),
        (8, 4, "2", "8"),
    ],
)
def test_threads_are_a_share_of_the_cores_within_a_limit_set_before(monkeypatch, threads, workers, preset, expected):
    if preset is not None:
        monkeypatch.setenv("OMP_NUM_THREADS", preset)
    assert set(hardware.thread_limits(threads, workers).values()) == {expected}
