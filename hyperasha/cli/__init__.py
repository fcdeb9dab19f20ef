"""The `hyperasha` command. docs/command-line.md is its manual."""

from hyperasha.cli.entry import main

__all__ = ["main"]
