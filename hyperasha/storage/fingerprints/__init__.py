"""Knows code by its content, so that scores made by other code are never mixed with new ones.

A fingerprint maps the name of each part (a function, a constant, a file) to `"<place>:<digest>"`. The names only
serve error messages. The place is the order in which the part was reached, which a renaming leaves as it is.
The digest of a path begins with `OPTIONAL`, and is nothing more where there was nothing to read.
"""

import os
from collections.abc import Iterable
from pathlib import Path

__all__ = ["OPTIONAL", "SHELL_SUFFIXES", "changed", "file_fingerprint", "fingerprint", "named_files"]

OPTIONAL = "?"
SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".sbatch", ".slurm")


def fingerprint(value: object) -> dict[str, str]:
    """The fingerprint of any value, with the user's own code and the constants that it uses.

    An object can speak for itself with a `_fingerprint()` method that returns a dict from part names to values.
    """
    from hyperasha.storage.fingerprints.values import value_parts  # workers never need it, and start sooner without

    return _numbered(value_parts(value))


def file_fingerprint(path: str | os.PathLike[str]) -> dict[str, str]:
    """The fingerprint of a file. That of a Python script covers the modules that it imports from beside it."""
    from hyperasha.storage.fingerprints.files import file_parts

    return _numbered(file_parts(Path(path)))


def named_files(value: object) -> list[str]:
    """The existing files that a value or its code names. An object can list them with a `_named_files()` method."""
    from hyperasha.storage.fingerprints.inputs import files_among
    from hyperasha.storage.fingerprints.values import texts_in

    own = getattr(type(value), "_named_files", None)
    return list(own(value)) if own else files_among(texts_in(value))


def changed(before: dict[str, str], now: dict[str, str]) -> list[str]:
    """The names of the parts that differ. Empty if the content is the same, under whatever names."""
    unread = {part for part in [*before.values(), *now.values()] if part.endswith(OPTIONAL)}
    before, now = _without(unread, before), _without(unread, now)
    if sorted(before.values()) == sorted(now.values()):
        return []
    # One new part shifts the places of all later ones, so places count only if no content differs.
    old, new = ({name: part.partition(":")[2] for name, part in parts.items()} for parts in (before, now))
    return _only_in(new, old) or _only_in(old, new) or _only_in(now, before) or list(before)


def _without(unread: set[str], parts: dict[str, str]) -> dict[str, str]:
    """Leave out the paths at the places where one of two calls had nothing to read."""
    return {name: part for name, part in parts.items() if part.partition(OPTIONAL)[0] + OPTIONAL not in unread}


def _only_in(these: dict[str, str], those: dict[str, str]) -> list[str]:
    known = set(those.values())
    return [name for name, part in these.items() if part not in known]


def _numbered(parts: Iterable[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for place, (name, digest) in enumerate(parts):
        found[f"{name} ({place})" if name in found else name] = f"{place}:{digest}"
    return found
