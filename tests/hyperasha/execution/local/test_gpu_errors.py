import traceback

import pytest

from hyperasha.execution.local import gpu_errors
from hyperasha.execution.pool import Fault


def fault(error, cause=None):
    error.__cause__ = cause
    return Fault("error", traceback.format_exception_only(error)[0], "".join(traceback.format_exception(error)))


@pytest.mark.parametrize(
    ("message", "is_missing"),
    [
        ("CUDA error: device-side assert triggered", False),
        ("HIP error: an illegal memory access was encountered", False),
        ("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED", False),
        ("INTERNAL: Failed to launch kernel: CUDA_ERROR_ILLEGAL_ADDRESS", False),
        ("CUDA error: invalid device ordinal", True),
        ("No HIP GPUs are available", True),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", True),
    ],
)
def test_a_device_error_is_known_bare_wrapped_and_in_a_group(message, is_missing):
    error = RuntimeError(message)
    for found in fault(error), fault(ValueError("training failed"), error), fault(ExceptionGroup("two", [error])):
        assert gpu_errors.is_device_error(found) and gpu_errors.may_poison(found)
        assert gpu_errors.is_missing_device(found) == is_missing


def test_source_lines_paths_and_a_commands_warnings_are_no_device_error():
    text = """E external/cuda_driver.cc: failed call to cuInit: CUDA_ERROR_NO_DEVICE
  File "torch/cuda/__init__.py", line 1, in step
    model.cuda()  # RuntimeError: CUDA error
KeyError: 'chip'"""
    assert not gpu_errors.may_poison(Fault("error", "KeyError: 'chip'", text))
