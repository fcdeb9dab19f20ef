"""`HyperASHASearchCV`, a scikit-learn search on the same `Tuner` as `tune`."""

from hyperasha.extras import needs

with needs("sklearn"):
    from hyperasha.sklearn.search import HyperASHASearchCV

__all__ = ["HyperASHASearchCV"]
