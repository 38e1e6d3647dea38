import os
import shutil
from pathlib import Path

import pytest
from control_plane import control_plane
from image import Image
from release import Release
from tools import REPO


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("control-plane")
    with control_plane(folder) as env:
        yield env
    shutil.rmtree(folder / "default.etcd")


@pytest.fixture
def release(cluster):
    return Release(cluster)


@pytest.fixture(scope="session")
def binaries():
    return Path(os.environ.get("XFER_BIN_DIR", REPO / "target/debug")).resolve(strict=True)


@pytest.fixture(scope="session")
def image(tmp_path_factory, binaries):
    folder = tmp_path_factory.mktemp("image")
    built = Image(folder, binaries)
    yield built
    built.buildah("rm", "--all")
    built.buildah("rmi", "--all")
    shutil.rmtree(folder)
