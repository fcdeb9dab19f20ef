"""Trial seeds, derived from the search's seed."""

import numpy as np

from hyperasha.records import Phase

_PRIME = 2**31 - 1  # every library takes a seed below this


class Seeds:
    """An affine map modulo a prime is one-to-one, so search, retraining and test seeds never meet."""

    def __init__(self, seed: int) -> None:
        self._factor, self._offset = np.random.default_rng(seed).integers(2**20, _PRIME - 2**20, size=2).tolist()
        self._phases = {phase: i for i, phase in enumerate(Phase)}

    def of_part(self, run: int) -> int:
        """The seed of a part of a trial. Trials count up from 0 and parts down, so the two never meet."""
        return self.get(Phase.SEARCH, _PRIME // 3 - 1 - run)

    def get(self, phase: Phase, index: int) -> int:
        """The seed of the `index`-th run of a phase."""
        return int((self._factor * (3 * index + self._phases[phase]) + self._offset) % _PRIME)
