"""examples/python."""

import random
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from processes import REPO

DOCUMENT = "# Fix the login redirect\r\n\r\nIt loops — see `auth.rs`.\n".encode()


@pytest.fixture(scope="session")
def stubs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stubs")
    outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
    contract = (REPO / "proto/xfer/v1").glob("*.proto")
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{REPO / 'proto'}"]
    subprocess.run([*protoc, *outputs, *contract], check=True)
    return folder


@pytest.fixture
def example(deployment, checkout, stubs):
    (checkout / "task.md").write_bytes(DOCUMENT)
    defaults = {
        "PYTHONPATH": str(stubs),
        "XFER_SENDER": deployment.socket("sender"),
        "XFER_RECEIVER": deployment.socket("receiver"),
        "XFER_TOKEN": deployment.token,
    }

    def spawn(script, *args, **env):
        path = REPO / "examples/python" / script
        return deployment.spawn(sys.executable, path, *args, cwd=checkout, **defaults | env)

    return spawn


def test_the_sender_reaches_the_subscriber(deployment, checkout, example):
    docs = deployment.home / "docs"
    subscriber = example("subscribe.py", "beta", docs, XFER_RECEIVER=deployment.tcp["receiver"])
    deployment.wait_until_online("beta")

    sender = example("send.py", "alpha", "beta", "task.md", XFER_SENDER=deployment.tcp["sender"])
    assert sender.wait() == 0
    handoff = sender.lines[-1]
    deployment.wait_for_state(handoff, "acked")

    facts = f"cwd={checkout} project=app machine={socket.gethostname()} branch=fix/login"
    saved = docs / f"pi-xfer-{handoff}.md"
    assert saved.read_bytes() == f"<!-- xfer:sender-cwd {facts} -->\n".encode() + DOCUMENT
    assert subscriber.line_with("**Doc**") == f"**Doc**: `{saved}`"


def test_attachments_past_a_stock_clients_message_limit_arrive(deployment, checkout, example):
    files = {"screen shot.png": random.Random(1).randbytes(9_000_001), "empty.log": b""}
    for name, contents in files.items():
        (checkout / name).write_bytes(contents)
    docs = deployment.home / "docs"
    subscriber = example("subscribe.py", "beta", docs)
    deployment.wait_until_online("beta")

    sender = example("send.py", "alpha", "beta", "task.md", *(f"--attach={n}" for n in files))
    assert sender.wait() == 0
    deployment.wait_for_state(sender.lines[-1], "acked")

    saved = subscriber.line_with("**Attachments**").split("`")[1::2]
    assert {path.name: path.read_bytes() for path in map(Path, saved)} == files


def test_the_sender_retries_under_one_id(deployment, example):
    deployment.xfer("agents", "add", "beta")
    deployment.kill("sender")
    sender = example("send.py", "alpha", "beta", "task.md")
    first_id = sender.line_with("trying ").split()[1]
    deployment.start("sender")

    assert sender.wait() == 0
    assert [status["handoff"]["id"] for status in deployment.xfer("log")] == [first_id]


@pytest.mark.parametrize("options", [[], ["--attach", "task.md"]])
def test_the_sender_fails_on_a_refusal(example, options):
    sender = example("send.py", "alpha", "nobody", "task.md", *options)
    assert sender.wait() == 1
    assert "nobody" in sender.line_with("refused: ")


def test_the_subscriber_outlives_a_receiver_crash(deployment, example):
    subscriber = example("subscribe.py", "beta", deployment.home / "docs")
    deployment.wait_until_online("beta")
    deployment.kill("receiver")
    subscriber.line_with("reconnecting")
    deployment.start("receiver")

    handoff = deployment.send("beta", "After the crash")
    deployment.wait_for_state(handoff, "acked")
    assert subscriber.line_with("**Request**") == "**Request**: After the crash"


def test_the_subscriber_waits_for_a_busy_receiver(deployment, example):
    deployment.kill("receiver")
    deployment.start("receiver", "--max-connections", "1")
    other = deployment.spawn("xfer", "listen", "--as", "other")
    other.line_with("listening")
    subscriber = example("subscribe.py", "beta", deployment.home / "docs")
    assert "busy" in subscriber.line_with("reconnecting")


def test_the_subscriber_does_not_retry_a_wrong_token(deployment, example):
    subscriber = example("subscribe.py", "beta", deployment.home / "docs", XFER_TOKEN="wrong")
    assert subscriber.wait() == 1
    assert "token" in subscriber.lines[-1]
