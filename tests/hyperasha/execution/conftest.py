import pytest


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    """Two Dask workers of one thread each, one of them a daemon under a nanny. Leave it as you found it."""
    pytest.importorskip("distributed")
    from benchmarks.loopback import Loopback

    with Loopback(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.add_worker(nanny=True, wait=False)
        cluster.add_worker(wait=False)
        cluster.client.wait_for_workers(2, timeout=120)
        yield cluster
