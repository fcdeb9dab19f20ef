import subprocess
import sys

import pytest

import hyperasha as ha


@pytest.mark.parametrize(
    ("name", "package", "extra"),
    [
        ("HyperASHASearchCV", "sklearn", "sklearn"),
        ("OptunaSampler", "optuna", "optuna"),
        ("SB3Callback", "gymnasium", "sb3"),
    ],
)
def test_without_its_package_only_the_integration_fails_and_names_its_extra(name, package, extra):
    code = f"import sys; sys.modules[{package!r}] = None; from hyperasha import *; from hyperasha import {name}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert f'pip install ".[{extra}]"' in done.stderr.splitlines()[-1]


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(ha, "Unknown")
