import signal

import pytest


@pytest.fixture(scope="session", autouse=True)
def signals_as_in_a_terminal():
    """A background job ignores Ctrl-C, and `nohup` a hang-up. The processes that tests signal would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
