"""A release whose pods run, and a client on the host that reaches them through node ports."""

import contextlib
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

from node import NODE_PORTS
from release import Release
from tools import CommandFailed, background, free_ports, run, succeeds, wait_for


class Hub(Release):
    def __init__(self, env, ports, binaries, folder):
        super().__init__(env)
        self.ports, self.program, self.folder = ports, binaries / "xfer", folder

    def start(self, **values):
        """Installs the chart, and waits until the client can make the mailbox `bob`."""
        self.install("--wait", **values)
        for component, port in NODE_PORTS.items():
            spec = self.get("service", f"xfer-{component}")["spec"]
            ports = [{"port": port, "nodePort": port, "targetPort": "grpc"}]
            spec = {"type": "NodePort", "selector": spec["selector"], "ports": ports}
            self.create("Service", {"name": f"outside-{component}"}, spec=spec)
        self.scheme = "https" if self.get("secret", "xfer-tls") else "http"
        self.client = {
            "XFER_HOME": str(self.folder / "home"),
            "XFER_TOKEN": self.secret("xfer-auth")["owner-token"],
            **self.addresses(self.ports),
        }
        if self.scheme == "https":
            (self.folder / "ca.crt").write_text(self.secret("xfer-tls")["ca.crt"])
            self.client["XFER_CA_FILE"] = str(self.folder / "ca.crt")
        wait_for("the node ports", lambda: self.works("agents", "add", "bob"))

    def close(self):
        """Prints what would explain a failure, and frees the node."""
        print(self.kubectl("get", "pods,events"))
        for pod in self.kubectl("get", "pods", "-oname").split():
            with contextlib.suppress(CommandFailed):
                print(pod, self.kubectl("logs", pod, "--all-containers", "--tail=20"), sep="\n")
        self.kubectl("delete", "services,deployments,statefulsets", "--all")
        self.kubectl("delete", "pods", "--all", "--now")

    def addresses(self, ports):
        return {
            f"XFER_{name.upper()}": f"{self.scheme}://localhost:{ports[name]}" for name in ports
        }

    def xfer(self, *args, **env):
        return run(self.program, *args, env=self.client | env, cwd=self.folder)

    def works(self, *args, **env):
        return succeeds(self.xfer, *args, **env)

    def send(self, *args, to="bob", **env):
        """Returns the handoff's id."""
        return json.loads(self.xfer("send", to, *args, "--as=alice", "--json", **env))["id"]

    def receive_all(self, **env):
        """The ids of bob's mail, which is then acked."""
        ids = []
        while True:
            try:
                lines = self.xfer("recv", "--as=bob", "--json", **env).splitlines()
            except CommandFailed as failure:
                assert "exited 3" in str(failure)
                return ids
            ids += [json.loads(line)["handoff"]["id"] for line in lines]

    def pass_helm_test(self):
        assert "Succeeded" in self.helm("test", "xfer", "--logs")

    def restarts(self):
        """Why each container that has been restarted last ended."""
        pods = self.list("pods", labels="")
        kinds = ("containerStatuses", "initContainerStatuses")
        statuses = [each for pod in pods for kind in kinds for each in pod["status"].get(kind, [])]
        return [(each["name"], each["lastState"]) for each in statuses if each["restartCount"]]

    def wait_until_ready(self, pod):
        self.kubectl("wait", "--for=create", "--for=condition=Ready", "--timeout=3m", f"pod/{pod}")

    @contextlib.contextmanager
    def port_forward(self, target, port):
        """Yields the host's port."""
        (local,) = free_ports(1)
        command = ("kubectl", "-n", self.namespace, "port-forward", target, f"{local}:{port}")
        with background(self.folder, *command, env=self.env):
            log = self.folder / "kubectl.log"
            wait_for("a port-forward", lambda: re.search(f":{local} ->", log.read_text()))
            yield local

    @contextlib.contextmanager
    def traffic(self, clients=4):
        """Sends to bob until the block ends. No send may fail, and each must arrive once."""
        done, sent = threading.Event(), []

        def client():
            while not done.wait(0.5):
                sent.append(self.send("-m", "Under way"))

        with ThreadPoolExecutor(clients) as pool:
            running = [pool.submit(client) for _ in range(clients)]
            try:
                wait_for("traffic", lambda: sent)
                yield
            finally:
                done.set()
        for each in running:
            each.result()
        assert sorted(self.receive_all()) == sorted(sent)
        print(f"{len(sent)} sends, and none failed")
