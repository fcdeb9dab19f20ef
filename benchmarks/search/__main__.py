"""Measure the regret of hyperasha and its peers on recorded learning curves.

The trained and synthetic families need no recorded curves. Results are cached, and only missing searches run.
The tables show every repeat in the cache, for the chosen tuners and for all peers.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks.search import cache
from benchmarks.search.families import CORE, GROUPS, load_family
from benchmarks.search.peers import PEERS
from benchmarks.search.runs import cache_name, measure
from benchmarks.search.summary import MEAN, Summary
from benchmarks.search.targets import BUDGETS, REPEATS, TARGETS, target_table
from benchmarks.search.variants import VARIANTS


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.search",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("curves", type=Path, nargs="?", default="curves", help="folder that holds smooth/, early/, late/ and noisy/")
    for option, default, names in (
        ("--tuners", "hyperasha", [*VARIANTS, *PEERS, "peers"]),
        ("--families", "core", [*GROUPS, *(family for group in GROUPS.values() for family in group)]),
    ):
        add(option, nargs="+", default=[default], choices=names, metavar="NAME", help="of %(choices)s")
    add("--budgets", nargs="+", type=positive, default=BUDGETS, metavar="N", help="in full trainings")
    add("--workers", type=positive, default=4, help="simulated workers")
    add("--repeats", type=int, default=REPEATS, help="searches a task; 0 only prints the cache")
    add("--processes", type=positive, default=1, help="real processes that share the searches")
    add("--targets", action="store_true", help="check hyperasha's cached results against its targets")
    add("--plot", type=Path, metavar="PNG", help="where to save regret against budget")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    parser = build_parser()
    args = parser.parse_args(argv)
    tuners = list(dict.fromkeys(t for name in args.tuners for t in (PEERS if name == "peers" else [name])))
    families = list(dict.fromkeys(f for name in args.families for f in GROUPS.get(name, [name])))
    budgets = sorted(set(args.budgets))
    try:
        tasks = {family: [repr(task) for task in load_family(args.curves, family)] for family in families}
    except FileNotFoundError as error:
        parser.error(str(error))

    measure(
        args.curves,
        tuners,
        families,
        budgets,
        workers=args.workers,
        repeats=args.repeats,
        processes=args.processes,
    )

    shown = dict.fromkeys([*tuners, *(target.tuner for target in TARGETS if args.targets), *PEERS])
    summary = Summary({tuner: cache.read(cache_name(tuner)) for tuner in shown}, tasks)
    core = [family for family in CORE if family in families]
    if len(core) == len(CORE):
        core.append(MEAN)
    others = [family for family in families if family not in CORE]
    for columns in filter(None, (core, others)):
        for budget in budgets:
            print(f"Regret ± standard error; budget: {budget} full trainings; workers: {args.workers}\n")
            print(summary.table(columns, args.workers, budget), end="\n\n")
    if args.targets:
        print(target_table(summary))
    if args.plot:
        from benchmarks.search.plot import plot

        plot(summary, core + others, args.workers, budgets, args.plot)


if __name__ == "__main__":
    main()
