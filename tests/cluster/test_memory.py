"""The most memory that callers can make a pod use fits the pod's limit."""

import json
import subprocess

import pytest


def container(release, component, replicas):
    (only,) = release.pods(component, replicas)[0]["spec"]["containers"]
    return only


def connection_flags(container):
    return [arg for arg in container["args"] if arg.startswith("--max-connections")]


def stated_bound_mib(program, flags, home):
    """Starts the service, and reads the bound from its log."""
    command = [program, "--log-format=json", f"--listen=unix:{home}/socket", *flags]
    with subprocess.Popen(command, env={"XFER_HOME": home}, stderr=subprocess.PIPE) as service:
        try:
            lines = map(json.loads, service.stderr)
            return next(line["mib"] for line in lines if line["message"] == "memory bound")
        finally:
            service.kill()


@pytest.mark.parametrize(("component", "replicas"), [("sender", 2), ("receiver", 1)])
def test_the_memory_bound_fits_the_default_limit(release, binaries, tmp_path, component, replicas):
    release.install()

    pod = container(release, component, replicas)
    bound = stated_bound_mib(binaries / pod["command"][0], connection_flags(pod), tmp_path)
    limit = int(pod["resources"]["limits"]["memory"].removesuffix("Gi")) * 1024
    assert bound <= limit


def test_a_limit_on_connections_among_the_extras_is_the_only_one(release):
    release.install(
        sender={"extraArgs": ["--max-connections=50"]},
        receiver={"extraEnv": [{"name": "XFER_MAX_CONNECTIONS", "value": "50"}]},
    )

    assert connection_flags(container(release, "sender", 2)) == ["--max-connections=50"]
    assert connection_flags(container(release, "receiver", 1)) == []
