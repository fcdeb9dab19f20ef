"""Samplers that ignore the results."""

from collections.abc import Iterator
from itertools import islice

from hyperasha.samplers.base import SearchView
from hyperasha.space import Config, Space

_SKIPPED_PER_TRIAL = 10  # the most points that a resume skips per trial; repeats and rejected points used some up too


class RandomSampler:
    """Independent uniform points."""

    def suggest(self, search: SearchView) -> Config:
        return search.space.at(search.rng.random(len(search.space.params)).tolist())


class SobolSampler:
    """A scrambled Sobol sequence, which covers the space more evenly than random points."""

    def __init__(self, space: Space, seed: int) -> None:
        self._configs = self._sequence(space, seed)
        self._begun = False

    def suggest(self, search: SearchView) -> Config:
        # A resumed search starts the sequence again, so its first suggestion skips the points already tried.
        tries, self._begun = 0 if self._begun else _SKIPPED_PER_TRIAL * len(search.configs), True
        return next(filter(search.is_new, islice(self._configs, tries)), None) or next(self._configs)

    @staticmethod
    def _sequence(space: Space, seed: int) -> Iterator[Config]:
        from scipy.stats import qmc

        engine = qmc.Sobol(len(space.params), seed=seed)
        while True:
            yield from map(space.at, engine.random(256).tolist())


class GridSampler:
    """Every configuration of a finite space, in order."""

    def __init__(self, space: Space) -> None:
        for name, param in space.params.items():
            if param.count is None:
                raise ValueError(
                    f"sampler='grid' needs a finite space, but {name!r} is continuous: give it step= or a list"
                )
        self._configs = space.grid()

    def suggest(self, search: SearchView) -> Config | None:
        return next(filter(search.is_new, self._configs), None)
