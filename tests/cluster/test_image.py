"""The image's final stage runs the programs, and not as root."""

import json
from pathlib import Path

import pytest
from tools import VERSION


@pytest.fixture(scope="module")
def container(image):
    return image.buildah("from", "--pull-never", "xfer").strip()


def execute(image, container, *command):
    return image.buildah("run", "--isolation=chroot", container, "--", *command)


@pytest.mark.parametrize("program", ["xfer", "sender-svc", "receiver-svc"])
def test_the_program_runs(image, container, program):
    assert execute(image, container, program, "--version").split() == [program, VERSION]


def test_the_default_user_is_not_root_and_can_write_its_state(image, container):
    execute(image, container, "xfer", "token", "add", "ci", "--names", "ci")

    tokens = Path(image.buildah("mount", container).strip()) / "var/lib/xfer/tokens"
    assert tokens.stat().st_uid == 65532
    config = json.loads(image.buildah("inspect", "--type=image", "xfer"))["OCIv1"]["config"]
    assert config["User"] == "65532:65532"


def test_it_holds_ca_roots_and_no_other_program(image):
    roots = (image.rootfs / "etc/ssl/certs/ca-certificates.crt").read_text()
    assert "BEGIN CERTIFICATE" in roots
    programs = {path.name for path in image.rootfs.glob("**/*bin/*")}
    assert programs == {"xfer", "sender-svc", "receiver-svc"}
