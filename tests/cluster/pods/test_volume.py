"""SQLite's volume: the manual's backup and restore, and a volume that cannot be written."""

from tools import REPO, wait_for


def test_a_backup_leaves_the_cluster_and_restores_the_mail_of_its_moment(hub, tmp_path):
    backup = tmp_path / "backup.db"
    hub.start()
    before = hub.send("-m", "Before the backup")

    hub.kubectl("apply", "--filename", REPO / "examples/volume.yaml")
    hub.wait_until_ready("xfer-volume")
    hub.kubectl("exec", "xfer-receiver-0", "--", "receiver-svc", "--copy-to", "sqlite:backup.db")
    hub.kubectl("cp", "xfer-volume:backup.db", backup)
    hub.kubectl("exec", "xfer-volume", "--", "sh", "-c", "rm backup.db*")

    after = hub.send("-m", "After the backup")
    assert hub.receive_all() == [before, after]

    hub.kubectl("scale", "statefulset/xfer-receiver", "--replicas=0")
    hub.kubectl("wait", "--for=delete", "pod/xfer-receiver-0", "--timeout=1m")
    hub.kubectl("exec", "xfer-volume", "--", "sh", "-c", "mkdir old && mv xfer.db* old")
    hub.kubectl("cp", backup, "xfer-volume:xfer.db")
    hub.kubectl("scale", "statefulset/xfer-receiver", "--replicas=1")
    hub.wait_until_ready("xfer-receiver-0")

    wait_for("the new receiver", lambda: hub.works("agents"))
    assert hub.receive_all() == [before]


def test_a_volume_that_root_owns_gets_an_error_with_the_cure(hub):
    claim = {"storageClassName": "host", "accessModes": ["ReadWriteOnce"]}
    size = {"storage": "1Gi"}
    # Kubernetes applies no fsGroup to this kind.
    path = {"path": f"/{hub.namespace}", "type": "DirectoryOrCreate"}
    volume = claim | {"capacity": size, "hostPath": path}
    hub.create("PersistentVolume", {"name": hub.namespace}, spec=volume)

    hub.install(persistence={"storageClass": "host", "size": "1Gi"}, sender={"replicas": 1})

    def last_words():
        (pod,) = hub.pods("receiver", 1)
        states = [each["lastState"] for each in pod["status"].get("containerStatuses", [])]
        return states and states[0].get("terminated", {}).get("message")

    error = wait_for("the receiver to fail", last_words)
    assert all(part in error for part in ("65532 must own /data", "chown", "fsGroup"))
