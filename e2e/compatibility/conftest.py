from collections.abc import Iterator

import pytest

from harness.servers import LocalCluster, local_cluster


@pytest.fixture(scope="session")
def cluster() -> Iterator[LocalCluster]:
    """With a timeout so long that a busy machine causes no failover."""
    with local_cluster("--failover-timeout-ms=5000") as cluster:
        yield cluster
