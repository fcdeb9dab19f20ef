"""Every path of a run folder. docs/run-folder.md says what each holds."""

import os
import time
from pathlib import Path

JOURNAL = "journal.jsonl"
TORN_LINES = "journal.torn"
JOURNAL_IN_MIGRATION = "journal.migrating"
CHECKPOINTS = "checkpoints"
CHECKPOINT_INDEX = "checkpoint-index"
LOGS = "logs"
WORKSPACES = "hyperasha-live"  # a name that no user's folder has, since all in it gets deleted
REQUESTS = "hyperasha-requests"
SEARCH_FILE = "search-file.json"
FINAL = "final"
REPORT = "report.html"


def new_folder_name() -> Path:
    """The default run folder. It sorts by time; the random tail keeps apart searches that start in the same second."""
    return Path("hyperasha_runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}")
