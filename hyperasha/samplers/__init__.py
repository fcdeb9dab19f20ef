"""Samplers: where new configurations come from."""

from hyperasha.samplers.base import Sampler, SearchView

__all__ = ["Sampler", "SearchView"]
