import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from deployment import Deployment


@pytest.fixture
def deployment():
    # pytest's own folders can be too long for a Unix socket's path.
    with (
        tempfile.TemporaryDirectory() as home,
        closing(Deployment(Path(home).resolve())) as deployment,
    ):
        deployment.start("receiver")
        deployment.start("sender")
        yield deployment


@pytest.fixture
def make_checkout(deployment):
    return deployment.checkout


@pytest.fixture
def checkout(make_checkout):
    """A git checkout of the project `app`, on the branch `fix/login`."""
    return make_checkout("app")
