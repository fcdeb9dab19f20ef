"""Names the cause when a user's own `brackets` module hides ours, before any import trips over it."""

from importlib.machinery import PathFinder
from importlib.util import find_spec

# Look for one of our modules without importing the package, which would run the user's code.
_found = find_spec("brackets")
if _found and not PathFinder.find_spec("brackets.promotion", _found.submodule_search_locations or []):
    raise ImportError(f"{_found.origin} shadows the `brackets` package that hyperasha is built on; rename it")
