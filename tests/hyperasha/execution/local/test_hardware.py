import pytest

from hyperasha.execution.local import hardware


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", *hardware.THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(hardware, "cores", lambda: 16)


@pytest.mark.parametrize(
    ("gpus", "visible", "expected"),
    [
        (None, None, None),
        (None, "3", None),
        (None, "", None),
        (None, "4,6,7", ["4", "6", "7", "4"]),
        (1, "3", ["3"] * 4),
        (1.0, "3", ["3"] * 4),
        (["0,1", "2,3"], None, ["0,1", "2,3"] * 2),
        (["0,1", "2,3"], "4,5,6,7", ["4,5", "6,7"] * 2),
        (["0,1", "2,3"], "2,3,4,5", ["2,3", "4,5"] * 2),
        (["4, 5", "6,7"], "4,5,6,7", ["4,5", "6,7"] * 2),
        ([[0, 1], (2, 3)], "a,b,c,d", ["a,b", "c,d"] * 2),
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


@pytest.mark.parametrize("gpus", [3, [2], ["5"], ["0,2"], 1, 1.0, 0.75, -1, [-1], 1.5, "0,1", True, [None]])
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


def test_a_single_worker_sees_every_device_unless_told_otherwise(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    assert [hardware.devices(gpus, 1) for gpus in (None, 1, 1.0)] == [None, ["4"], ["4"]]


@pytest.mark.parametrize(
    ("program", "listing"),
    [
        ("nvidia-smi", "GPU 0: A100 (UUID: GPU-a)\n  MIG 1g.5gb Device 0: (UUID: MIG-a)\nGPU 1: A100 (UUID: GPU-b)"),
        ("rocm-smi", "== ID ==\nGPU[0] : Device ID: 0x740f\nGPU[0] : GUID: 1\nGPU[1] : Device ID: 0x740f"),
    ],
)
def test_without_a_preset_the_vendors_tool_lists_the_devices(tmp_path, program, listing):
    (tmp_path / program).write_text(f"#!/bin/sh\necho '{listing}'")
    (tmp_path / program).chmod(0o755)
    assert hardware.devices(None, 3) == ["0", "1", "0"]
    assert hardware.devices(["GPU-b", 0], 2) == ["GPU-b", "0"]
    with pytest.raises(ValueError, match="within the 2 devices of this machine"):
        hardware.devices([0, 7], 2)


@pytest.mark.parametrize(
    ("preset", "second_worker"),
    [
        ({"HIP": "2,3"}, {"HIP": "3", "CUDA": "3"}),
        ({"HIP": "2,3", "CUDA": "0"}, {"HIP": "3", "CUDA": "3"}),
        ({"ROCR": "2,3"}, {"ROCR": "3"}),
        ({"ROCR": "2,3", "CUDA": "0,1"}, {"CUDA": "1"}),
    ],
)
def test_on_amd_the_variable_that_decides_is_narrowed(monkeypatch, preset, second_worker):
    for name, value in preset.items():
        monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", value)
    env = hardware.shares(2, None, None)[1].env
    assert {name.split("_")[0]: value for name, value in env.items() if "VISIBLE" in name} == second_worker


@pytest.mark.parametrize(("gpus", "expected"), [(None, "46464"), (2, "46464"), (0.5, "44664")])
def test_the_workers_of_a_neighbour_on_the_host_take_the_next_devices(monkeypatch, gpus, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    assert hardware.devices(gpus, 1, neighbours=4) == list(expected)
