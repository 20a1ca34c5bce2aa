import pytest


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes. Every socket is on 127.0.0.1, and there is no dashboard."""
    distributed = pytest.importorskip("distributed")
    import dask

    # The scheduler then gives a task up as soon as it has killed one worker.
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=50,
        ) as cluster,
    ):
        yield cluster
