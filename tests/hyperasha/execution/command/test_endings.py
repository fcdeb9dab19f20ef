import pytest

from hyperasha.execution.command import endings

TRACEBACK = ["Traceback (most recent call last):", '  File "train.py", line 6, in main', "    raise error"]
HINT = "Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace."


@pytest.mark.parametrize(
    ("before", "cause", "after"),
    [
        (["Error executing job with overrides: ['x=1']", *TRACEBACK], "KeyError: 'layer'", [HINT]),
        ([], "Could not override 'y'.", ["To append to your config use +y=1", "    object_type=dict", HINT]),
        (["Error in call to target 'Net':"], "ValueError('too wide')", ["full_key: model", HINT]),
        (TRACEBACK, "RuntimeError: CUDA error: bad access", ["CUDA kernel errors might be asynchronously reported"]),
        (TRACEBACK, "Diverged: at step 3", [*TRACEBACK, "torch.distributed.ChildFailedError:", "error_file: <N/A>"]),
        ([], "Error in f(x) : object 'y' not found", ["Execution halted"]),
        (["val error 0.3"], "no such data set", []),
    ],
)
def test_the_message_names_the_cause_and_not_a_closing_hint(before, cause, after):
    assert endings.failure(1, [*before, cause, *after]).args[1] == f"the command exited with code 1: {cause}"


@pytest.mark.parametrize(
    ("code", "line", "expected"),
    [
        (1, "OSError: [Errno 122] Disk quota exceeded", True),
        (1, "RuntimeError: [enforce fail at inline_container.cc:672] . unexpected pos 704 vs 598", True),
        (0, "cat: write error: No space left on device", True),
        (0, "wandb: WARNING No space left on device, so nothing is cached", False),
        (1, "RuntimeError: unable to write to file </torch_1_2>: No space left on device (28)", False),
    ],
)
def test_a_full_disk_is_told_from_full_shared_memory_and_from_a_warning(code, line, expected):
    assert bool(endings.no_room_line(code, [line])) == expected
