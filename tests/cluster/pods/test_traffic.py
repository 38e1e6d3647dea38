"""Upgrades and bursts cost no send and no restart."""

import os
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from node import POSTGRES
from tools import CommandFailed, run


def test_an_upgrade_under_traffic_fails_no_send(hub):
    hub.start()

    with hub.traffic():
        hub.upgrade("--wait", image={"tag": "next"})
        hub.pods("sender", 2, image="xfer:next")
        hub.pods("receiver", 1, image="xfer:next")

    assert hub.restarts() == []


def test_no_send_fails_when_the_senders_go_while_the_receiver_is_away(hub):
    hub.start()
    (pod,) = hub.pods("receiver", 1)
    times = {each["type"]: each["lastTransitionTime"] for each in pod["status"]["conditions"]}
    start_up = datetime.fromisoformat(times["Ready"]) - datetime.fromisoformat(
        times["PodScheduled"]
    )

    with hub.traffic():
        hub.kubectl("scale", "statefulset/xfer-receiver", "--replicas=0")
        hub.kubectl("delete", "pods", "-lapp.kubernetes.io/component=sender", "--wait=false")
        # Away for 20 s in all, of which starting again takes more on a slower node.
        time.sleep(max(0, 20 - start_up.total_seconds()))
        hub.kubectl("scale", "statefulset/xfer-receiver", "--replicas=1")
        hub.kubectl("rollout", "status", "deployment/xfer-sender")
        hub.wait_until_ready("xfer-receiver-0")


def test_two_receivers_share_postgres_and_upgrade_under_traffic(hub):
    database = f"xfer_chart_{secrets.token_hex(4)}"
    run("psql", os.environ["XFER_TEST_POSTGRES"], "--command", f"CREATE DATABASE {database}")
    hub.create_secret("database", {"url": f"postgres://xfer@{POSTGRES}/{database}?sslmode=disable"})
    hub.start(postgres={"existingSecret": "database"})
    hub.pass_helm_test()

    for pod in hub.pods("receiver", 2):
        handoff = hub.send("-m", "Review the migration")
        with hub.port_forward(pod["metadata"]["name"], "grpc") as port:
            assert hub.receive_all(**hub.addresses({"receiver": port})) == [handoff]

    with hub.traffic():
        hub.upgrade("--wait", image={"tag": "next"})
        hub.pods("receiver", 2, image="xfer:next")

    assert hub.restarts() == []


# Emulated TLS keeps the node busy, which tries the probes. Without it, documents arrive fastest,
# which tries the memory limits.
@pytest.mark.parametrize("tls", [True, False], ids=["tls", "plaintext"])
def test_a_burst_of_large_documents_restarts_nothing(hub, tmp_path, tls):
    count = 200
    hub.start(tls={"enabled": tls})
    document = tmp_path / "large.md"
    document.write_text("All work and no play, all day.\n\n" * (3 * 2**20 // 32))

    ids = [f"large-{number}" for number in range(count)]
    deadline = time.monotonic() + 600

    def send(id):
        """The burst outlasts the command's patience here, so this resends as its error says."""
        while True:
            try:
                return hub.send(document, "--id", id)
            except CommandFailed as failure:
                print(failure)
                if f"retry with --id {id}" not in str(failure) or time.monotonic() > deadline:
                    raise

    with ThreadPoolExecutor(count) as pool:
        assert list(pool.map(send, ids)) == ids

    hub.kubectl("wait", "--for=condition=Ready", "pods", "--all")
    hub.pass_helm_test()
    assert hub.restarts() == []
    assert "Liveness probe failed" not in hub.kubectl("get", "events")
