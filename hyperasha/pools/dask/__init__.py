"""Trials on a Dask cluster: `session` is the driver's end, `relay` a Dask worker's, and `mail` joins them."""

from hyperasha.extras import needs

with needs("dask"):
    from hyperasha.pools.dask.pool import DaskPool

__all__ = ["DaskPool"]
