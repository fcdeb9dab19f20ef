"""Holds the fits of paused candidates, so that a promoted one goes on where it was."""

import pickle
from tempfile import SpooledTemporaryFile
from typing import IO

from hyperasha.integrations.sklearn.folds import Fit

# A hundred paused models could fill the memory, so fits larger than this wait in a nameless temporary file.
_LARGEST_IN_MEMORY = 2**22


class ParkedFits:
    """Each paused candidate's fits by fold."""

    def __init__(self) -> None:
        self._parked: dict[int, IO[bytes] | dict[int, Fit]] = {}

    def put(self, trial: int, fits: dict[int, Fit]) -> None:
        """Keep a candidate's fits. Those that can't be pickled or written stay as they are."""
        self._parked[trial] = fits
        if any(fit.model is not None for fit in fits.values()):
            file = SpooledTemporaryFile(_LARGEST_IN_MEMORY)  # noqa: SIM115 (closed by `take` or `drop`)
            try:
                pickle.dump(fits, file, pickle.HIGHEST_PROTOCOL)
                self._parked[trial] = file
            except (pickle.PicklingError, AttributeError, TypeError, OSError):
                file.close()

    def take(self, trial: int) -> dict[int, Fit]:
        """Hand back a candidate's fits. There are none for a new candidate."""
        parked = self._parked.pop(trial, {})
        if isinstance(parked, dict):
            return parked
        with parked:
            parked.seek(0)
            return dict(pickle.load(parked))

    def drop(self, trial: int) -> None:
        """Forget a candidate that will never be promoted."""
        if not isinstance(parked := self._parked.pop(trial, {}), dict):
            parked.close()

    def close(self) -> None:
        """Forget all candidates."""
        for trial in list(self._parked):
            self.drop(trial)
