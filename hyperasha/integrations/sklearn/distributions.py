"""scikit-learn's `param_distributions` as a `Space`."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

from hyperasha.space import Config, Space
from hyperasha.space.parameters import Choice, Distribution, Float, Int, Parameter
from hyperasha.space.spellings import as_parameter

_BRANCH = "param_distributions"  # the parameter that picks one dict of a list


class Distributions:
    """One dict, or a list of them, of lists, distributions and hyperasha's own parameters."""

    def __init__(self, given: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        branches = [given] if isinstance(given, Mapping) else list(given)
        if not branches or not all(isinstance(branch, Mapping) for branch in branches):
            raise TypeError(f"param_distributions must be a dict or a list of dicts, got {given!r:.200}")
        # Dicts may share a name, so each one's parameters get its number as a prefix, and a condition on it.
        several = len(branches) > 1
        params: dict[str, Any] = {_BRANCH: Choice(range(len(branches)))} if several or not branches[0] else {}
        self._sources: dict[str, tuple[str, Any]] = {}
        for i, branch in enumerate(branches):
            prefix = f"{i}:" if several else ""
            for name in sorted(branch):
                param: Any = _parameter(name, branch[name])
                when = {prefix + parent: value for parent, value in (param.when or {}).items()}
                params[prefix + name] = replace(param, when=(when | {_BRANCH: i}) if several else param.when)
                self._sources[prefix + name] = name, branch[name]
        self.space = Space(params)
        self.names = {name for name, _ in self._sources.values()}

    def params(self, config: Config) -> dict[str, Any]:
        """A configuration as the estimator's parameters."""
        return {
            name: source.rvs(random_state=config[key]) if _only_draws(source) else config[key]
            for key, (name, source) in self._sources.items()
            if key in config
        }


def _only_draws(source: Any) -> bool:
    """Whether all that a distribution offers is `rvs`, which is all that scikit-learn asks for."""
    return hasattr(source, "rvs") and not (hasattr(source, "ppf") and hasattr(source, "dist"))


def _parameter(name: str, source: Any) -> Parameter:
    if _only_draws(source):
        return Int(0, 2**31 - 1)  # the seed of its draw
    if hasattr(source, "rvs"):
        return _from_scipy(source)
    if isinstance(source, Parameter | range):
        return as_parameter(name, source)
    if isinstance(source, str | Set | Mapping) or not isinstance(source, Iterable) or not (options := list(source)):
        raise TypeError(f"param_distributions[{name!r}] must be a list of values or a distribution, got {source!r:.80}")
    return Choice(options)


def _from_scipy(frozen: Any) -> Parameter:
    """The usual distributions become ranges, which are a hundred times quicker to draw from."""
    low, high = frozen.support()
    match frozen.dist.name:
        case "randint":
            return Int(int(low), int(high))
        case "uniform":
            return Float(low, high)
        case "loguniform" | "reciprocal" if low > 0 and math.isclose(frozen.median(), math.sqrt(low * high)):
            return Float(low, high, log=True)
    return Distribution(frozen)
