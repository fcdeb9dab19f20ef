"""Names the cause when a user's own `brackets` module hides ours, before any import trips over it."""

import os
from importlib.util import find_spec

_found = find_spec("brackets")
if _found and not any(os.path.isfile(f"{folder}/promotion.py") for folder in _found.submodule_search_locations or ()):
    raise ImportError(f"{_found.origin} shadows the `brackets` package that hyperasha is built on; rename it")
