import signal
import zipfile
from pathlib import Path

import psutil

import hyperasha
from tests.support.processes import SLEEPER, notes, script, wait_until, wait_until_gone


def test_imported_from_a_zip_and_signalled_like_a_slurm_job_the_guard_still_leaves_no_orphan(tmp_path):
    root = Path(hyperasha.__file__).parents[1]
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        for path in [*root.glob("hyperasha/**/*.py"), *root.glob("brackets/*.py")]:
            archive.write(path, path.relative_to(root))
    source = f"""
        import os, subprocess, sys, time
        sys.path.insert(0, os.path.abspath("code.zip"))
        import brackets, hyperasha as ha

        def objective(trial):
            assert "code.zip" in ha.__file__ and "code.zip" in brackets.__file__
            child = subprocess.Popen({SLEEPER!r}, start_new_session=True)
            with open("pids", "w") as file:
                print(os.getpid(), child.pid, file=file)
            time.sleep(120)

        ha.tune(objective, dict(x=[1]), mode="min", max_resource=1, n_trials=1, directory="run")
    """
    with script(tmp_path, source) as driver:
        (pids,) = wait_until(lambda: notes(tmp_path / "pids"))
        (guard,) = [child for child in psutil.Process(driver.pid).children() if "-S" in child.cmdline()]
        for number in signal.SIGTERM, signal.SIGHUP, signal.SIGINT:
            guard.send_signal(number)
        driver.kill()
        wait_until_gone([guard, *map(int, pids)])
