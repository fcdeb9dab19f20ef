"""The subcommands, their options and their help."""

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from brackets.checks import hint, seconds
from hyperasha.analysis.export import TABLES
from hyperasha.cli import compare, running, status, steering, viewing

_EXIT_CODES = """\
exit codes:
  0    done
  1    the search failed, no trial has a score, a file can't be written, or an extra is missing
  2    a bad argument, search file or run folder, or reports that would give a wrong result
  3    another search is running in that folder
  130  interrupted; nothing that was reported is lost"""

_SEARCH_FILE = """\
a search file:
  command = ["./train.sh", "--seed", "{seed}"]   # or: objective = "train.py:objective"
  mode = "min"
  max_resource = 27
  budget = 600

  [space]
  lr = { low = 1e-5, high = 1e-2, log = true }
  layers = { type = "int", low = 1, high = 4 }
  act = ["relu", "tanh"]

The command gets --lr=0.001 --layers=2 --act=relu, and reports by printing lines like
  hyperasha: resource=3 value=0.25
To read the lines that it prints already, add: pattern = 'epoch {resource} .*loss={value}'"""


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read the command line. The namespace's `action` is the subcommand's function."""
    parser = argparse.ArgumentParser(
        "hyperasha",
        description="Tune hyperparameters with several ASHA brackets. Start with: hyperasha run --help",
        epilog=_EXIT_CODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"hyperasha {version('hyperasha')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(
        action: Callable[[argparse.Namespace], None], summary: str, epilog: str, folder: bool = True
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            action.__name__,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        sub.set_defaults(action=action)
        if folder:
            sub.add_argument("directory", type=Path, metavar="DIR", help="the run folder")
        output = sub.add_argument_group("output")
        output.add_argument("--json", action="store_true", help="print JSON, also for an error")
        output.add_argument("--traceback", action="store_true", help="show the Python traceback of an error")
        return sub

    sub = command(running.run, "run a search, or go on with one", _SEARCH_FILE, folder=False)
    sub.add_argument("search", type=Path, metavar="FILE|DIR", help="a search file, or a run folder to go on with")
    sub.add_argument("-d", "--directory", type=Path, metavar="DIR", help="the run folder; an existing run is resumed")
    sub.add_argument("--budget", type=_positive, metavar="RESOURCE", help="total resource, retraining included")
    sub.add_argument("--n-trials", type=int, metavar="N", help="the number of configurations to try")
    sub.add_argument("--timeout", type=_duration, metavar="TIME", help="seconds, or such as 8h; summed over resumes")
    sub.add_argument("--seed", type=int, metavar="N", help="fixes configurations, brackets and trial seeds")
    _add_running(sub)
    sub.add_argument("--baseline", action="store_true", help="run plain random search, to compare with")
    sub.add_argument("--dry-run", action="store_true", help="check the file, and show a first trial without running it")

    sub = command(
        steering.add, "queue a configuration in a search", "example:\n  hyperasha add runs/a lr=3e-4 act=relu"
    )
    sub.add_argument("values", nargs="+", metavar="NAME=VALUE", help="parameters that are left out are drawn")

    sub = command(
        steering.stop, "end one trial, or wind a search down to its retraining", "example:\n  hyperasha stop runs/a 17"
    )
    sub.add_argument("trial", type=int, nargs="?", metavar="TRIAL", help="default: the whole search")

    sub = command(status.status, "show where a search stands", "example:\n  hyperasha status runs/a --live")
    sub.add_argument("-l", "--live", action="store_true", help="follow it until it ends; with --json, a line an update")
    sub.add_argument(
        "--interval", type=_positive, default=1, metavar="SECONDS", help="time between updates (default 1)"
    )

    sub = command(
        viewing.best,
        "print the winning configuration, or the command that trains it",
        "examples:\n  hyperasha best runs/a -o final.toml\n  hyperasha best runs/a -f command -o final.sh",
    )
    sub.add_argument("--top", type=int, metavar="N", help="a list of the best N, in place of the winner alone")
    _add_format(sub, "json", "toml", "command")
    _add_output(sub, "default: stdout")

    sub = command(
        running.retrain,
        "retrain the shortlist on fresh seeds, and estimate the winner's true score",
        "It runs the command or objective that `hyperasha run` recorded in the folder.\n\n"
        "example:\n  hyperasha retrain runs/a --top 3 --seeds 5",
    )
    sub.add_argument("--top", type=int, metavar="N", help="how many configurations to retrain")
    sub.add_argument("--seeds", type=int, metavar="N", help="seeds for each (default: a race for them)")
    sub.add_argument("--test-seeds", type=int, metavar="N", help="further seeds for the winner alone (default 3)")
    _add_running(sub)
    source = sub.add_mutually_exclusive_group()
    source.add_argument("--search", type=Path, metavar="FILE", help="take the command or objective from this file")
    source.add_argument("--objective", metavar="FILE.py:NAME", help="the function, for a run that Python started")

    command(viewing.diagnose, "say what to distrust, and what to change next time", "It works on a running search.")

    sub = command(viewing.report, "write an HTML report that opens offline", "It needs the plot extra.")
    _add_output(sub, "default: report.html in the run folder")

    sub = command(
        viewing.export,
        "write the trials as CSV or JSON",
        "examples:\n  hyperasha export runs/a -o trials.csv\n  hyperasha export runs/a --table reports -o curves.csv",
    )
    _add_format(sub, "csv", "json")
    sub.add_argument(
        "-t", "--table", type=str.lower, choices=list(TABLES), help="default: trials in CSV, everything in JSON"
    )
    _add_output(sub, "default: stdout")

    sub = command(
        compare.compare,
        "set runs side by side at equal resource",
        "example:\n  hyperasha run search.toml -d runs/a\n  hyperasha run search.toml -d runs/random --baseline\n"
        "  hyperasha compare runs/a runs/random",
        folder=False,
    )
    sub.add_argument("directories", type=Path, nargs="+", metavar="DIR", help="two or more run folders")
    sub.add_argument("--at", type=_positive, metavar="RESOURCE", help="default: the least that any of them used")

    words = sys.argv[1:] if argv is None else argv
    if not words:
        parser.exit(2, parser.format_help())
    if not words[0].startswith("-") and words[0] not in commands.choices:
        advice = f"; did you mean 'run {words[0]}'?" if words[0].endswith(".toml") else hint(words[0], commands.choices)
        parser.error(f"there is no command {words[0]!r}{advice}")
    return parser.parse_args(words)


def _add_running(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-j", "--n-jobs", type=int, metavar="N", help="trials at once; -1 means one for each core")
    parser.add_argument(
        "--allow-changes", action="store_true", help="keep earlier scores although the script or its settings changed"
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")


def _add_format(parser: argparse.ArgumentParser, *formats: str) -> None:
    default = f"default: by the output's suffix, else {formats[0]}"
    parser.add_argument("-f", "--format", type=str.lower, choices=list(formats), help=default)


def _add_output(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help=f"the file to write ({default})")


def _duration(text: str) -> float:
    try:
        return _positive(text) if text[-1:].isdigit() and ":" not in text else seconds("it", text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _positive(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number above 0, got {text!r}")
    return int(value) if value.is_integer() else value
