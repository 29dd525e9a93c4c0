"""One cluster for each run of pytest."""

import pytest
from real import cluster as clusters


def pytest_configure(config):
    # The API server signs its own certificate.
    config.addinivalue_line("filterwarnings", "ignore::urllib3.exceptions.InsecureRequestWarning")


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, request):
    with clusters.cluster(tmp_path_factory.mktemp("c")) as cluster:
        yield cluster
        if request.session.testsfailed:
            print(cluster.report())
