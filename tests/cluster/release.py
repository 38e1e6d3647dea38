"""The chart's release `xfer`, in a new namespace that enforces the `restricted` level."""

import base64
import json
import secrets

from tools import REPO, VERSION, run, wait_for


class Release:
    def __init__(self, env):
        self.env = env
        self.namespace = f"team-{secrets.token_hex(4)}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.create("Namespace", {"name": self.namespace, "labels": labels})

    def kubectl(self, *args, stdin=""):
        return run("kubectl", "-n", self.namespace, *args, stdin=stdin, env=self.env)

    def helm(self, *args, stdin=""):
        return run("helm", "-n", self.namespace, *args, stdin=stdin, env=self.env)

    def install(self, *flags, **values):
        command = ("install", "xfer", REPO / "helm", "--values=-", *flags)
        return self.helm(*command, stdin=json.dumps(values))

    def upgrade(self, *flags, **values):
        command = ("upgrade", "xfer", REPO / "helm", "--reuse-values", "--values=-", *flags)
        return self.helm(*command, stdin=json.dumps(values))

    def with_tokens(self, *command):
        """Runs a command on the release's tokens file."""
        env = self.env | {"NAMESPACE": self.namespace}
        return run(REPO / "helm/with-tokens", *command, env=env).strip()

    def create(self, kind, metadata, api="v1", **fields):
        manifest = {"apiVersion": api, "kind": kind, "metadata": metadata, **fields}
        self.kubectl("create", "--filename=-", stdin=json.dumps(manifest))

    def create_secret(self, name, data):
        self.create("Secret", {"name": name}, stringData=data)

    def get(self, kind, name):
        """The object, or None."""
        return json.loads(self.kubectl("get", kind, name, "-ojson", "--ignore-not-found") or "null")

    def list(self, kinds, labels="app.kubernetes.io/name=xfer"):
        return json.loads(self.kubectl("get", kinds, "-ojson", f"--selector={labels}"))["items"]

    def names(self, kinds):
        return {f"{each['kind']}/{each['metadata']['name']}" for each in self.list(kinds)}

    def secret(self, name):
        data = self.get("secret", name)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def selected(self, selector):
        """The pods that these labels select."""
        return self.list("pods", ",".join(f"{key}={value}" for key, value in selector.items()))

    def pods(self, component, count, image=f"xfer:{VERSION}"):
        """Waits for the pods, since Helm succeeds even when Pod Security refuses every one."""

        def created():
            pods = self.selected({"app.kubernetes.io/component": component})
            pods = [pod for pod in pods if pod["spec"]["containers"][0]["image"] == image]
            return len(pods) == count and pods

        return wait_for(f"{count} {component} pods of {image}", created)
