"""Trials on a Dask cluster: `session` is the driver's end, `relay` a Dask worker's, and `mailbox` joins them."""

from hyperasha.system.extras import needs

with needs("dask"):
    from hyperasha.execution.dask.pool import DaskPool

__all__ = ["DaskPool"]
