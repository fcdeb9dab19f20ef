"""Which GPUs this process may use, and the variables that give a child process only some of them.

No GPU library is loaded for this: that would take seconds, and hold memory on a device.
"""

import os
import re

# AMD's runtime prefers HIP's variable to CUDA's, and both count within ROCR's. So the first that is set decides.
_VARIABLES = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_LISTING_COMMANDS = (["nvidia-smi", "-L"], ["rocm-smi", "--showid"])


def preset() -> tuple[str, str] | None:
    """Return the name and value of the variable that limits this process's devices, if one does."""
    return next(((name, os.environ[name]) for name in _VARIABLES if name in os.environ), None)


def visible() -> list[str] | None:
    """Return the names of the devices, in the order of "cuda:0", "cuda:1" and so on; None if nothing lists them."""
    if setting := preset():
        return [name for name in setting[1].replace(" ", "").split(",") if name not in ("", "-1", "NoDevFiles")]
    import subprocess  # `import hyperasha` needs it nowhere else

    for command in _LISTING_COMMANDS:
        try:
            listing = subprocess.run(command, capture_output=True, text=True, timeout=30).stdout
        except (OSError, subprocess.TimeoutExpired):
            continue
        if numbers := set(re.findall(r"^GPU[ \[](\d+)", listing, re.MULTILINE)):
            return [str(number) for number in range(len(numbers))]
    return None


def showing_only(names: str) -> dict[str, str]:
    """Return the variables under which a child sees only `names`: some of `visible`, with commas between."""
    variable = setting[0] if (setting := preset()) else "CUDA_VISIBLE_DEVICES"
    if variable == "HIP_VISIBLE_DEVICES":  # some libraries insist that the two agree
        return {variable: names, "CUDA_VISIBLE_DEVICES": names}
    return {variable: names}
