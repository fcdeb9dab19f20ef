"""Real scripts, run as trials."""

import os
import shutil
import signal

import pytest

import hyperasha as ha
from tests.support.processes import notes, wait_until, wait_until_gone

needs_perl = pytest.mark.skipif(not shutil.which("perl"), reason="needs perl")


@pytest.fixture
def search(cli, write):
    """Run a script once for each value of x, in order, and return the result."""

    def search(script, xs, keys="", program="sh", code=0, says=""):
        write("project/train", script)
        configs = ", ".join(f"{{ x = {x!r} }}" for x in xs)
        head = f'command = ["{program}", "train", "{{x}}"]\nmode = "min"\nmax_resource = 9\nn_trials = {len(xs)}\n'
        write("project/search.toml", f"{head}configs = [{configs}]\n{keys}")
        assert says in cli("run", "project/search.toml", "-d", "run", "-q", code=code).err
        return ha.load("run")

    return search


def test_each_way_of_ending_is_recorded_with_its_cause(search, tmp_path):
    script = r"""
        case $1 in
            fine) printf '\377\376\n'; echo "hyperasha: resource=9 value=1" >&2 ;;
            torn) echo "hyperasha: resource=9 value=0"; echo mod > "$HYPERASHA_CHECKPOINT/model"; exit 1 ;;
            early) echo model > "$HYPERASHA_CHECKPOINT/model"; printf "hyperasha: resource=4 value=0.5" ;;
            exit) echo "hyperasha: resource=1 value=0"; echo "KeyError: 'x'" >&2; echo bye >&2; exit 7 ;;
            memory) echo "CUDA out of memory" >&2; exit 1 ;;
            signal) kill -KILL 0 ;;
            nan) echo "hyperasha: resource=1 value=nan"; sleep 100 ;;
            silent) echo hello ;;
            zero) echo "hyperasha: resource=0 value=1" ;;
            invalid) echo "hyperasha: invalid too wide" ;;
            garbled) echo "hyperasha: resource=1 value=tensor(1)" ;;
        esac
    """
    xs = ["fine", "early", "exit", "memory", "signal", "nan", "silent", "zero", "invalid", "garbled", "torn"]
    result = search(script, xs, "schedule.brackets = [9]")
    trials = dict(zip(xs, result.trials, strict=True))
    assert [trial.failure and trial.failure.kind for trial in result.trials] == [
        *(None, None, "error", "out_of_memory", "crash", "non_finite"),
        *("no_report", "no_report", "invalid_config", "error", "error"),
    ]
    assert trials["exit"].failure.message == "the command exited with code 7: KeyError: 'x'"
    assert "resource_offset" in trials["zero"].failure.message
    assert (result.best.config, result.best.status) == ({"x": "early"}, "completed")
    assert (result.best.checkpoint / "model").read_text() == "model\n"
    assert (tmp_path / "run/logs/0.log").read_bytes().startswith(b"$ sh train fine\n")
    assert [path.name for path in (tmp_path / "run/checkpoints").iterdir()] == ["1"]


@needs_perl
def test_a_script_that_never_flushes_is_stopped_with_its_children(search, tmp_path):
    script = r"""
        use POSIX;
        my $x = shift;
        for my $detach (0, 1) {
            my $child = fork;
            if (!$child) { POSIX::setsid if $detach; sleep 100; exit }
            open my $pids, ">>", "pids"; print $pids "$$ $child\n"; close $pids;
        }
        printf "epoch %d loss %g\n", $_, $x for $x < 2 ? 0 .. 9 : 0;
        sleep 100;
    """
    keys = "pattern = 'epoch {resource} loss {value}'\nresource_offset = 1\nschedule.brackets = [1]"
    result = search(script, [1, 0.5, 5], keys, "perl")
    assert [(trial.status, trial.resource) for trial in result.trials[1:]] == [("completed", 9), ("stopped", 1)]
    wait_until_gone([int(pid) for line in notes(tmp_path / "project/pids") for pid in line])


def test_a_timeout_kills_a_script_that_ignores_signals(search, tmp_path):
    script = "trap '' TERM; sleep 100 & echo $$ $! > pids; wait"
    result = search(script, [1], "trial_timeout = 1", code=1)
    assert result.trials[0].failure.kind == "timeout"
    wait_until_gone(list(map(int, notes(tmp_path / "project/pids")[0])))


def test_a_daemon_that_holds_the_output_open_does_not_hold_up_the_trial(search, tmp_path):
    result = search("sleep 100 & echo $! > pids; echo hyperasha: resource=2 value=1", [1])
    assert result.best.status == "completed"
    wait_until_gone([int((tmp_path / "project/pids").read_text())])


def test_the_model_saved_after_the_last_report_is_kept_despite_much_output(search, tmp_path):
    script = """
        yes "a line of chatter" | head -n 50000; yes "and on stderr" | head -n 50000 >&2
        echo hyperasha: resource=9 value=1
        sleep 0.6; echo "$HYPERASHA_SEED" > "$HYPERASHA_CHECKPOINT/model"
    """
    best = search(script, [1]).best
    assert int((best.checkpoint / "model").read_text()) == best.seed
    assert (tmp_path / "run/logs/0.log").read_bytes().count(b"\n") == 100_002


RESUMABLE = """
    state=$HYPERASHA_CHECKPOINT/epoch epoch=0
    if [ "$2" = --resume ]; then LOAD; fi
    echo "$1 $epoch" >> starts
    while [ "$epoch" -lt 9 ]; do
        epoch=$((epoch + 1))
        STEP
    done
"""
SAVE = 'echo $epoch > "$state.new"; mv "$state.new" "$state"'
REPORT = 'echo "hyperasha: resource=$epoch value=$(($1 * 100 - epoch))"'
KEYS = 'resume = ["--resume"]\nschedule = { brackets = [3] }'


@pytest.mark.parametrize(
    "step", [f"{SAVE}; {REPORT}; sleep 0.02", f"{REPORT}; {SAVE}; sleep 0.02", f"{SAVE}; {REPORT}"]
)
def test_a_promoted_script_goes_on_from_its_checkpoint_and_loses_no_report(search, tmp_path, step):
    result = search(RESUMABLE.replace("LOAD", 'read epoch < "$state"').replace("STEP", step), [1, 2, 3], KEYS)
    assert len(result.best.spans) == 2
    assert result.best.curve == [(epoch, 100 - epoch) for epoch in range(1, 10)]
    assert result.used == 9 + 3 + 3
    assert all(int(epoch) >= 2 for _, epoch in notes(tmp_path / "project/starts")[3:])
    assert (result.best.checkpoint / "epoch").read_text() == "9\n"


def test_a_script_that_cannot_read_its_checkpoint_starts_again(search, tmp_path):
    step = f'{SAVE}; {REPORT}; [ $epoch = 3 ] && mkdir "waited$1" 2>/dev/null && sleep 100; true'
    result = search(RESUMABLE.replace("LOAD", "exit 1").replace("STEP", step), [1, 2, 3], KEYS)
    assert result.best.curve == [(epoch, 100 - epoch) for epoch in range(1, 10)]
    assert notes(tmp_path / "project/starts")[3:] == [["1", "0"]]


def test_the_two_streams_stay_in_order(search):
    script = 'for e in 1 2 3 4 5 6 7 8 9; do echo "Epoch $e/9"; echo "loss: $e" >&2; done'
    result = search(script, [1], "pattern = 'Epoch {resource}/|loss: {value}'")
    assert result.best.curve == [(epoch, epoch) for epoch in range(1, 10)]


COUNT = 'for e in 1 2 3 4 5 6 7 8 9; do echo "hyperasha: resource=$e value=$1"; done'


@pytest.mark.parametrize(
    ("script", "keys", "message"),
    [
        (f"for fold in a b; do {COUNT}; done", "", "can't go down"),
        (f"echo hyperasha: resource=1 value=99; {COUNT}", "schedule.brackets = [1]", "two values at resource 1"),
        (
            f"echo hyperasha: resource=1 value=99; {COUNT}",
            "resume = true\nschedule.brackets = [1]",
            "two values at resource 1",
        ),
        (
            RESUMABLE.replace("LOAD", ":").replace("STEP", f"{SAVE}; {REPORT}; sleep 0.05"),
            KEYS,
            "trains from the beginning",
        ),
    ],
    ids=["folds", "sanity check", "sanity check and pause", "ignored checkpoint"],
)
def test_a_mistake_that_would_give_a_wrong_winner_ends_the_search_and_fails_no_trial(search, script, keys, message):
    assert not search(script, [1, 2, 3], keys, code=2, says=message).failures


@pytest.mark.parametrize("write_fails", ["echo model > /dev/full || cat train > /dev/full", "ulimit -f 0; echo a > b"])
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_write_that_finds_no_room_ends_the_search_resumably(search, write, write_fails):
    script = f"{COUNT}; [ -e room ] || {{ {write_fails}; }}"
    assert not search(script, [1, 2], code=1, says="no room").failures
    write("project/room", "")
    assert search(script, [1, 2]).best.resource == 9


@pytest.mark.parametrize("ending", ["kill -TERM $$", "kill -HUP $$", "exit 143", "exit 130"])
def test_a_command_that_a_signal_ends_runs_again(search, ending):
    best = search(f"echo hyperasha: resource=0.5 value=1; mkdir once && {ending}; {COUNT}", [1]).best
    assert (best.status, best.resource) == ("completed", 9)


@pytest.mark.parametrize("code", [0, 1])
@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="only Linux shows signal handlers")
def test_a_command_that_traps_sigterm_just_before_the_driver_gets_it_is_resumed(cli, launch, write, tmp_path, code):
    wait = "{ echo hyperasha: resource=1 value=1; sleep 0.5; echo $$ > pid; while :; do sleep 0.05; done; }"
    write("train.sh", f"trap 'exit {code}' TERM; [ -e pid ] || {wait}; {COUNT}")
    write("search.toml", 'command = "sh train.sh {x}"\nmode = "min"\nmax_resource = 9\nn_trials = 1\nspace.x = [1]')
    driver = launch("run", "search.toml", "-d", "run")
    [[pid]] = wait_until(lambda: notes(tmp_path / "pid"))
    os.kill(int(pid), signal.SIGTERM)
    wait_until_gone([int(pid)])
    driver.terminate()
    driver.wait()
    cli("run", "run")
    assert [(trial.status, trial.resource) for trial in ha.load("run").trials] == [("completed", 9)]


def test_the_users_own_files_stay_and_ours_go(search, write, tmp_path):
    script = f'touch "$HYPERASHA_CHECKPOINT/model"; {COUNT}'
    search(script, [1])
    own = write("run/checkpoints/1/live/model", "mine")
    search(script, [1, 2])
    assert own.read_text() == "mine"
    assert not (tmp_path / "run/hyperasha-live").exists()
