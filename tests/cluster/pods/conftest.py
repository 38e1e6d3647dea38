import pytest
from hub import Hub
from node import node


@pytest.fixture(scope="session")
def node_ports(tmp_path_factory, cluster, image):
    with node(tmp_path_factory.mktemp("node"), cluster, image) as ports:
        yield ports


@pytest.fixture
def hub(cluster, node_ports, binaries, tmp_path):
    started = Hub(cluster, node_ports, binaries, tmp_path)
    yield started
    started.close()
