"""The scripts and configuration files that a command line names, so that a resume can tell whether they changed."""

import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from hyperasha.execution.command.arguments import CommandLine
from hyperasha.storage.fingerprints import SHELL_SUFFIXES, file_fingerprint
from hyperasha.storage.fingerprints.inputs import may_name_file

_LARGEST = 2**24  # bytes
_SCRIPT = {".py", ".r", ".jl", ".pl", ".rb", ".js", ".mjs", ".ts", ".lua", ".m", ".awk", ".java", ".jar", ".go"}
_CONFIG = {".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin", ".jsonnet"}
# A file that trials write would change at every resume. Its name, or the option before it, has to give it away.
_OUTPUT = re.compile(r"(?<![a-z])(?:o|out|output|outfile|logs?|save|results?|metrics|dump|write)(?![a-z])|>")
_INPUT = re.compile(r"conf|cfg|param|setting|args|^-c$")
_WORD = re.compile(r">+|[^\s=\"'`;&|()<>@]+")
_HYDRA_FOLDER = re.compile(r"""config_path\s*=\s*["']([^"']*)["']""")


def file_digests(line: CommandLine) -> dict[str, list[str]]:
    """By name, the content of each file, and of the user's modules that a Python script imports."""
    digests: dict[str, list[str]] = {}
    for path in _sources(line):
        for name, part in file_fingerprint(path).items():
            digests.setdefault(name, []).append(part.partition(":")[2])
    return digests


def other_files(line: CommandLine) -> list[str]:
    """The other files that a command or its scripts name, which may hold its data."""
    sources = _sources(line)
    texts = [*line.possible_words(), *line.env.values(), *(path.read_text(errors="replace") for path in sources)]
    words = (word.rstrip(",:") for text in texts for word in (text, *_WORD.findall(text)))
    paths = (line.folder / os.path.expanduser(word) for word in dict.fromkeys(words) if may_name_file(word))
    return sorted(os.path.abspath(path) for path in paths if os.path.isfile(path) and path.resolve() not in sources)


def scripts_mention(line: CommandLine, text: str) -> bool:
    """Whether a command's own words, or any file that it runs, hold this text."""
    return any(
        text in own for own in (*line.possible_words(), *(p.read_text(errors="replace") for p in _sources(line)))
    )


def _sources(line: CommandLine) -> list[Path]:
    words = list(line.possible_words())
    paths = list(dict.fromkeys([*_first_file(words, line.folder), *_named_files(words, line.folder)]))
    for path in paths:  # it grows as we go
        paths += [other for other in dict.fromkeys(_files_behind(path, line.folder)) if other not in paths]
    return paths


def secret_digest(name: str, text: str) -> str:
    """A digest that is slow to compute, since anyone who can read the journal could try passwords against it."""
    return hashlib.pbkdf2_hmac("sha256", text.encode(), name.encode(), 20_000).hex()


def _named_files(arguments: Iterable[str], folder: Path) -> Iterator[Path]:
    # An argument may be a path with spaces, --option=path, or a whole line for `sh -c`.
    words = (word for text in arguments for word in ([text] if _file(folder, text) else _WORD.findall(text)))
    for before, word in itertools.pairwise(itertools.chain([""], words)):
        module = word.replace(".", "/")
        for name in (f"{module}.py", f"{module}/__main__.py") if before == "-m" else (word,):
            if (path := _file(folder, name)) and _is_source(path, before.lower()):
                yield path


def _first_file(arguments: list[str], folder: Path) -> list[Path]:
    """The script that comes right after its interpreter, whose name may have no suffix."""
    return [path for word in arguments[1:2] if (path := _file(folder, word)) and not path.suffix]


def _files_behind(script: Path, folder: Path) -> Iterator[Path]:
    """What a wrapper script runs, and the configuration that a Hydra script loads."""
    suffix = script.suffix.lower()
    text = script.read_text(errors="replace") if suffix in (*SHELL_SUFFIXES, ".py", "") else ""
    if suffix in SHELL_SUFFIXES or re.match(r"#!.*sh\b", text):
        yield from _named_files([re.sub(r"(?m)^\s*#.*", "", text)], folder)
    elif "hydra" in text and (found := _HYDRA_FOLDER.search(text)):
        configs = (script.parent / found[1]).resolve()
        # Below the script's own folder, Hydra and loggers write YAML files too.
        yield from sorted(configs.glob("*.yaml") if script.is_relative_to(configs) else configs.rglob("*.yaml"))


def _file(folder: Path, name: str) -> Path | None:
    path = folder / os.path.expanduser(name)
    is_readable = os.path.isfile(path) and os.access(path, os.R_OK)
    return path.resolve() if is_readable and path.stat().st_size <= _LARGEST else None


def _is_source(path: Path, before: str) -> bool:
    suffix, name = path.suffix.lower(), path.stem.lower()
    if suffix in (*_SCRIPT, *SHELL_SUFFIXES):
        return True
    if not suffix and os.access(path, os.X_OK):  # a program, but not an interpreter of the system or an environment
        return path.parent.name != "bin"
    if _OUTPUT.search(before) and not Path(before).suffix:
        return False
    if _INPUT.search(before) or _INPUT.search(name):
        return suffix in (*_CONFIG, ".json", ".txt", ".xml")
    return suffix in _CONFIG and not _OUTPUT.search(name)
