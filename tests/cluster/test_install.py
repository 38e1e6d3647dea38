"""The chart installs and upgrades on both stores, and Kubernetes creates its pods."""

import pytest
from tools import CommandFailed, wait_for

STORAGE = "deployments,statefulsets,persistentvolumeclaims,poddisruptionbudgets"
SENDER = {"Deployment/xfer-sender", "PodDisruptionBudget/xfer-sender"}
VOLUME = {"PersistentVolumeClaim/xfer-data"}
ON_SQLITE = SENDER | VOLUME | {"StatefulSet/xfer-receiver"}
ON_POSTGRES = SENDER | {"Deployment/xfer-receiver", "PodDisruptionBudget/xfer-receiver"}
POSTGRES = {"postgres": {"existingSecret": "database"}}


def test_the_namespace_refuses_a_pod_that_is_not_restricted(release):
    release.install(securityContext={"allowPrivilegeEscalation": True})

    wait_for("a refusal", lambda: "violates PodSecurity" in release.kubectl("get", "events"))
    assert release.list("pods") == []


@pytest.mark.parametrize(
    ("values", "objects", "receivers"),
    [({}, ON_SQLITE, 1), (POSTGRES, ON_POSTGRES, 2)],
    ids=["sqlite", "postgres"],
)
def test_installs_and_upgrades(release, values, objects, receivers):
    release.install(**values)

    assert release.names(STORAGE) == objects
    for component, count in [("sender", 2), ("receiver", receivers)]:
        pods = release.pods(component, count)
        service = release.get("service", f"xfer-{component}")["spec"]
        assert release.selected(service["selector"]) == pods
        (port,) = service["ports"]
        target = {"name": port["targetPort"], "containerPort": port["port"], "protocol": "TCP"}
        assert target in pods[0]["spec"]["containers"][0]["ports"]
    generated = ["xfer-auth", "xfer-ca", "xfer-tls"]
    before = [release.secret(name) for name in generated]

    release.upgrade(image={"tag": "next"})

    # No pod becomes ready here, so each rollout stops at its first.
    release.pods("sender", 1, image="xfer:next")
    release.pods("receiver", 1, image="xfer:next")
    assert [release.secret(name) for name in generated] == before


def test_one_value_scales_out_and_leaves_the_old_volume(release):
    release.install()
    release.pods("receiver", 1)

    release.upgrade(**POSTGRES)

    assert release.names(STORAGE) == ON_POSTGRES | VOLUME

    def owners():
        pods = release.selected({"app.kubernetes.io/component": "receiver"})
        return [pod["metadata"]["ownerReferences"][0]["kind"] for pod in pods]

    wait_for("replicas in place of the SQLite pod", lambda: owners() == ["ReplicaSet"] * 2)


def test_the_volume_outlives_the_release_and_is_used_again(release):
    release.install()
    claim = release.get("pvc", "xfer-data")["metadata"]["uid"]

    release.helm("uninstall", "xfer")
    release.install()

    after = release.get("pvc", "xfer-data")["metadata"]
    assert after["uid"] == claim
    assert "deletionTimestamp" not in after


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"receiver": {"replicas": 2}}, "only one receiver can open. Set postgres.existingSecret"),
        ({"receiver": {"replica": 2}}, "'replica' not allowed"),
        ({"auth": {"tokens": "# team"}}, "auth.tokens is no longer used"),
    ],
)
def test_bad_values_are_refused_with_the_reason(release, values, reason):
    with pytest.raises(CommandFailed, match=reason):
        release.install(**values)
