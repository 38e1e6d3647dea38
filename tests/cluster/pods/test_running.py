"""A release serves its clients, and takes up new Secrets as it runs."""

import json
import socket
import ssl
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families
from tools import run, succeeds, wait_for


def test_the_defaults_pass_helm_test_and_serve_through_port_forwards(hub):
    hub.start()
    hub.pass_helm_test()

    with (
        hub.port_forward("service/xfer-sender", 7421) as sender,
        hub.port_forward("service/xfer-receiver", 7422) as receiver,
    ):
        forwarded = hub.addresses({"sender": sender, "receiver": receiver})
        handoff = hub.send("-m", "Hello through the cluster", **forwarded)
        assert hub.receive_all(**forwarded) == [handoff]

    assert handoff in hub.kubectl("logs", "xfer-receiver-0")
    for workload in ("deployment/xfer-sender", "statefulset/xfer-receiver"):
        for line in hub.kubectl("logs", workload).splitlines():
            assert isinstance(json.loads(line), dict)
        with hub.port_forward(workload, "ops") as port:
            metrics = urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
        families = list(text_string_to_metric_families(metrics))
        assert families
        assert all(each.name.startswith("xfer_") and each.documentation for each in families)
    assert hub.restarts() == []


def test_plaintext_and_the_receivers_settings(hub):
    note = 'House rule: never print "$(XFER_STORE)"; it costs $$5.'
    limits = {
        "retention": "3d",
        "maxStoreBytes": "1GiB",
        "maxTokenBytes": "100MiB",
        "maxTokenMailboxes": 50,
        "maxMailboxHandoffs": 2_000_000,
        "maxMailboxBytes": 50_000_000,
        "maxReplyDepth": 8,
    }
    hub.start(tls={"enabled": False}, receiver={"envelopeNote": note, **limits})
    hub.pass_helm_test()

    hub.send("-m", "Fix the login redirect")

    assert json.loads(hub.xfer("recv", "--as=bob", "--json"))["text"].rstrip().endswith(note)
    assert hub.names("secrets") == {"Secret/xfer-auth"}


def test_a_revoked_token_stays_refused_after_a_rollback(hub):
    hub.start()
    token = hub.with_tokens(hub.program, "token", "add", "ci", "--names=ci")
    wait_for("the token to work", lambda: hub.works("agents", "add", "ci", XFER_TOKEN=token), 30)
    assert not hub.works("agents", "add", "bob", XFER_TOKEN=token)
    hub.upgrade()

    hub.with_tokens(hub.program, "token", "revoke", "ci")
    wait_for("a refusal", lambda: not hub.works("agents", "add", "ci", XFER_TOKEN=token), 30)
    hub.helm("rollback", "xfer", "2")
    hub.kubectl("delete", "pod/xfer-receiver-0")
    hub.wait_until_ready("xfer-receiver-0")

    wait_for("the new receiver", lambda: hub.works("agents"))
    assert not hub.works("agents", "add", "ci", XFER_TOKEN=token)


def test_running_pods_take_up_a_new_certificate(hub):
    hub.start()
    old = hub.secret("xfer-tls")
    context = ssl.create_default_context(cadata=old["ca.crt"])
    context.set_alpn_protocols(["h2"])

    def served(port):
        with (
            socket.create_connection(("127.0.0.1", port), 30) as plain,
            context.wrap_socket(plain, server_hostname="localhost") as secure,
        ):
            return secure.getpeercert(binary_form=True)

    hub.kubectl("delete", "secret", "xfer-tls")
    hub.upgrade()
    # Spares the wait for the kubelet's next look at the Secret.
    hub.kubectl("annotate", "pods", "--all", "test/look=now")

    new = hub.secret("xfer-tls")["tls.crt"]
    assert new != old["tls.crt"]
    expected = {ssl.PEM_cert_to_DER_cert(new)}
    wait_for("the new certificate", lambda: set(map(served, hub.ports.values())) == expected)
    assert hub.restarts() == []


def test_an_invited_machine_joins_the_release(hub, tmp_path):
    hub.start()
    owner = [f"{name}={value}" for name, value in hub.client.items()]
    code = hub.with_tokens("env", *owner, hub.program, "invite", "carol")

    def carol(*args):
        return run(hub.program, *args, env={"XFER_HOME": str(tmp_path / "carol")}, cwd=tmp_path)

    wait_for("the code to work", lambda: succeeds(carol, "join", code), 30)
    handoff = json.loads(carol("send", "bob", "-m", "From my laptop", "--json"))["id"]

    assert hub.receive_all() == [handoff]
