"""Recognise a GPU's errors by their wording, also where another exception wraps them."""

import re

from hyperasha.execution.pool import Fault

# Only a traceback's exception lines count: its source lines and paths mention CUDA in any GPU program.
_EXCEPTION_LINE = re.compile(r"^(?:[ |]*\| |\[rank\d+\]: )?[\w.<>]*(?:Error|Exception)\w*: .*", re.MULTILINE)

_ANY_MENTION = re.compile(r"cuda|cudnn|cublas|nccl|\bhip|rocm|miopen|out of memory", re.IGNORECASE)
_DEVICE_ERROR = re.compile(
    r"\b(CUDA|HIP|cuDNN|NCCL) (\w+ )?error|CUDA_ERROR_|(CU|HIP|ROC)(BLAS|DNN)_STATUS_|(cuda|hip)Error|miopenStatus",
    re.IGNORECASE,
)
_NO_DEVICE = re.compile(
    r"no (CUDA|HIP) GPUs are available|no (CUDA|ROCm)-capable device|invalid device ordinal|busy or unavailable"
    r"|(cuda|hip)_?error_?(no|invalid)_?device\b|uncorrectable ECC|GPU is lost|found no NVIDIA driver"
    r"|driver version is insufficient|CUDA (unknown error|driver initialization failed)",
    re.IGNORECASE,
)


def may_poison(fault: Fault) -> bool:
    """Tell whether later trials in the same process could fail because of this fault."""
    return fault.kind == "out_of_memory" or bool(_ANY_MENTION.search(_messages(fault))) or is_device_error(fault)


def is_device_error(fault: Fault) -> bool:
    """Tell whether the device or an earlier trial, and not the configuration, may have caused this fault."""
    return fault.kind == "error" and (bool(_DEVICE_ERROR.search(_messages(fault))) or is_missing_device(fault))


def is_missing_device(fault: Fault) -> bool:
    """Tell whether the device can't be used at all, which no configuration causes."""
    return bool(_NO_DEVICE.search(_messages(fault)))


def _messages(fault: Fault) -> str:
    return "\n".join([fault.message, *_EXCEPTION_LINE.findall(fault.traceback)])
