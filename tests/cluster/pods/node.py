"""A real node: the kubelet, containerd, kube-proxy and CoreDNS, in a machine that QEMU emulates.

It reaches only the API server and PostgreSQL, and the host reaches only its kubelet and two
node ports. `.ci/guest` builds the machine, and `boot.sh` starts it.
"""

import contextlib
import json
import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

from tools import VERSION, background, free_ports, run, wait_for

NODE_PORTS = {"sender": 30421, "receiver": 30422}
# Where the guest finds the host's servers.
API_SERVER, POSTGRES = "10.0.2.100:6443", "10.0.2.101:5432"
# One for each test, since none is used again.
VOLUMES = 30


@contextlib.contextmanager
def node(folder, cluster, image):
    """Joins the cluster, and yields the host's port for each of NODE_PORTS."""
    guest = Path(os.environ["XFER_TEST_GUEST"])
    kubelet, *forwarded = free_ports(1 + len(NODE_PORTS))
    ports = dict(zip(NODE_PORTS, forwarded, strict=True))

    files = folder / "files"
    files.mkdir()
    programs = (shutil.which("kubelet"), shutil.which("kube-proxy"), guest / "dns/bin/coredns")
    for program in (Path(__file__).with_name("boot.sh"), *programs):
        shutil.copy(program, files)
    (files / "kubelet-port").write_text(str(kubelet))
    (files / "volumes").write_text(str(VOLUMES))
    api_server = copy_kubeconfig(cluster, files)
    export_images(image, files)
    run("mke2fs", "-q", "-t", "ext4", "-d", files, folder / "files.disk", "1G")
    shutil.rmtree(files)

    inward = {kubelet: kubelet} | {ports[name]: NODE_PORTS[name] for name in ports}
    outward = {API_SERVER: api_server, POSTGRES: os.environ["XFER_TEST_POSTGRES"]}
    with boot(folder, guest, inward, outward) as machine:

        def ready():
            assert machine.poll() is None, f"the node has stopped (logs in {folder})"
            return " Ready " in run("kubectl", "get", "nodes", env=cluster)

        wait_for(f"the node (logs in {folder})", ready, seconds=600)
        volumes = {"apiVersion": "v1", "kind": "List", "items": list(local_volumes())}
        run("kubectl", "create", "--filename=-", stdin=json.dumps(volumes), env=cluster)
        yield ports
    (folder / "files.disk").unlink()


def boot(folder, guest, inward, outward):
    network = ["user", "id=net", "restrict=on"]
    network += [f"hostfwd=tcp:127.0.0.1:{host}-:{port}" for host, port in inward.items()]
    network += [
        f"guestfwd=tcp:{address}-cmd:socat - TCP:127.0.0.1:{urlsplit(url).port}"
        for address, url in outward.items()
    ]
    qemu = guest / "qemu"
    libraries = qemu / "usr/lib/x86_64-linux-gnu"
    return background(
        folder,
        qemu / "usr/bin/qemu-system-x86_64",
        *("-L", qemu / "usr/share/qemu", "-L", qemu / "usr/share/seabios"),
        *("-nodefaults", "-no-reboot", "-display", "none", "-serial", "file:console.log"),
        *("-accel", "tcg,thread=multi", "-cpu", "Westmere", "-smp", "2", "-m", "4096"),
        *("-kernel", guest / "kernel", "-initrd", guest / "initrd"),
        *("-append", "root=/dev/vda init=/init console=ttyS0 quiet panic=-1 mitigations=off"),
        *("-drive", f"file={guest / 'disk'},format=raw,if=virtio,snapshot=on"),
        *("-drive", "file=files.disk,format=raw,if=virtio,readonly=on"),
        *("-netdev", ",".join(network), "-device", "virtio-net-pci,netdev=net,romfile="),
        env={
            "PATH": os.environ["PATH"],
            "LD_LIBRARY_PATH": f"{libraries}:{qemu}/lib/x86_64-linux-gnu",
            "QEMU_MODULE_DIR": str(libraries / "qemu"),
        },
    )


def copy_kubeconfig(cluster, files):
    """Returns the API server's URL on the host."""
    config = json.loads(run("kubectl", "config", "view", "--flatten", "-ojson", env=cluster))
    server = config["clusters"][0]["cluster"]
    url = server["server"]
    server |= {"server": f"https://{API_SERVER}", "tls-server-name": "kubernetes"}
    (files / "kubeconfig").write_text(json.dumps(config))
    return url


def export_images(image, files):
    """xfer's image, and for those that the examples and containerd name, the same with a shell."""
    shell = image.buildah("from", "--pull-never", "xfer").strip()
    image.buildah("copy", shell, shutil.which("busybox"), "/bin/busybox")
    install = ("/bin/busybox", "--install", "-s", "/bin")
    image.buildah("run", "--isolation=chroot", "--user=0", shell, "--", *install)
    image.buildah("config", "--env=PATH=/usr/local/bin:/bin", "--cmd=sleep 1d", shell)
    image.buildah("commit", shell, "shell")
    tags = {"xfer": [f"xfer:{VERSION}", "xfer:next"], "shell": ["pause:1", "busybox:1", "worker:1"]}
    for name in tags:
        for tag in tags[name]:
            image.buildah("push", name, f"docker-archive:{files}/{tag.replace(':', '-')}.tar:{tag}")


def local_volumes():
    here = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["localhost"]}
    for number in range(1, VOLUMES + 1):
        yield {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": f"local-{number}"},
            "spec": {
                "capacity": {"storage": "20Gi"},
                "accessModes": ["ReadWriteOnce"],
                "local": {"path": f"/volumes/{number}"},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
            },
        }
