"""A real Kubernetes control plane on loopback. Until a node joins it, pods stay Pending."""

import contextlib
import json
import os
import secrets

from tools import CommandFailed, background, free_ports, run, wait_for

CONTROLLERS = (
    "deployment,replicaset,statefulset,serviceaccount,garbagecollector,"
    "endpointslice,persistentvolume-binder"
)


@contextlib.contextmanager
def control_plane(folder):
    """Yields an environment in which helm and kubectl reach this control plane, and no other."""
    client_port, peer_port, api_port = free_ports(3)
    etcd, peer = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
    token = secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
    kubeconfig = write_kubeconfig(folder, api_port, token)
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(kubeconfig)}

    with contextlib.ExitStack() as stack:

        def start(program, *args):
            stack.enter_context(background(folder, program, *args, env=env))

        start(
            "etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        )
        start(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={api_port}",
            "--endpoint-reconciler-type=none",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-account-issuer=https://cluster.test",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--kubelet-preferred-address-types=Hostname",
            # No controller here would lift a new node's taint.
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        wait_for(f"kube-apiserver (logs in {folder})", lambda: is_ready(env))
        common = (f"--kubeconfig={kubeconfig}", "--secure-port=0", "--leader-elect=false")
        start("kube-controller-manager", *common, f"--controllers={CONTROLLERS}")
        start("kube-scheduler", *common)
        yield env


def write_kubeconfig(folder, port, token):
    cluster = {
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority": str(folder / "certs/apiserver.crt"),
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    path = folder / "kubeconfig"
    path.touch(mode=0o600)
    path.write_text(json.dumps(config))
    return path


def is_ready(env):
    try:
        return run("kubectl", "get", "--raw=/readyz", env=env) == "ok"
    except CommandFailed:
        return False
