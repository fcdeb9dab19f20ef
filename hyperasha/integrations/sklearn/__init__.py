"""`HyperASHASearchCV`, a scikit-learn search on the same `Tuner` as `tune`."""

from hyperasha.system.extras import needs

with needs("sklearn"):
    from hyperasha.integrations.sklearn.search import HyperASHASearchCV

__all__ = ["HyperASHASearchCV"]
