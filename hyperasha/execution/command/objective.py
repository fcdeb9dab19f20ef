"""A command as an objective."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from brackets.ladder import reached
from hyperasha.execution.command import sources
from hyperasha.execution.command.arguments import CommandLine
from hyperasha.execution.command.reports import Reporting
from hyperasha.storage import paths
from hyperasha.trial import Trial


@dataclass(frozen=True)
class Command:
    """Runs a command for each trial, and reports what it prints.

    With `resumes`, the command goes on from what it finds in its checkpoint folder, so trials can be paused.
    """

    line: CommandLine
    reporting: Reporting
    resumes: bool
    directory: Path

    def __call__(self, trial: Trial) -> None:
        from hyperasha.execution.command.launch import Launch  # only workers need a terminal emulator

        def launch(checkpoint: Path | None) -> bool:
            workspace = self.workspace(trial.id)
            return Launch(trial, self.line, self.reporting, self.resumes, self.directory, workspace).run(checkpoint)

        checkpoint = trial.checkpoint
        if reached(trial.start, self.line.max_resource):  # it had ended well, and then the search was cut off
            return
        if not launch(checkpoint if self.resumes else None):
            print("\nhyperasha: the command failed on its checkpoint, so it starts again without one", flush=True)
            launch(None)

    def workspace(self, trial: int) -> Path:
        """The checkpoint folder that the command sees. Its path stays the same when the trial is resumed."""
        return self.directory / paths.WORKSPACES / str(trial)

    def delete_workspaces(self) -> None:
        """Delete what killed trials have left. Call it only when no trial runs."""
        shutil.rmtree(self.directory / paths.WORKSPACES, ignore_errors=True)

    def _named_files(self) -> list[str]:
        return sources.other_files(self.line)

    def _fingerprint(self) -> dict[str, object]:
        line, reporting = self.line, self.reporting
        return {
            "command": line.groups,
            "resume": [self.resumes, line.resuming],
            "argument": line.argument,
            "booleans": line.booleans,
            "pattern": reporting.pattern,
            "resource_offset": float(reporting.offset),
            "resource_step": float(reporting.step),
            "report_every": reporting.every and float(reporting.every),
            **{f"env.{name}": sources.secret_digest(name, text) for name, text in sorted(line.env.items())},
            **sources.file_digests(line),
        }
