"""The example pods work when they are started as the manual says."""

import re

from tools import REPO, wait_for


def apply(hub, example, name, secret):
    token = hub.with_tokens(hub.program, "token", "add", name, f"--names={name}")
    hub.create_secret(secret, {"token": token})
    hub.kubectl("apply", "--filename", REPO / "examples" / example)
    wait_for(f"{name} to listen", lambda: name in hub.xfer("agents"))


def test_an_agent_sends_through_its_sidecar_and_nothing_restarts(hub):
    hub.start()
    apply(hub, "sidecar.yaml", "builder", "xfer-agent")
    hub.wait_until_ready("builder")

    hub.kubectl("exec", "builder", "-c", "agent", "--", "xfer", "send", "bob", "-m", "Built")
    assert "/workspace" in hub.xfer("recv", "--as=bob")
    handoff = hub.send("-m", "Run the build", to="builder")

    wait_for("the agent's mail", lambda: handoff in hub.kubectl("logs", "builder", "-c", "agent"))
    assert hub.restarts() == []


def test_pooled_workers_share_tasks_and_answer_them_all_through_a_rollout(hub):
    hub.start()
    apply(hub, "workers.yaml", "workers", "xfer-workers")
    hub.kubectl("rollout", "status", "deployment/workers")
    assert hub.restarts() == []

    hub.kubectl("rollout", "restart", "deployment/workers")
    sizes = range(1, 31)
    tasks = [hub.send("-m", "word " * size, to="workers") for size in sizes]

    answers = hub.xfer("wait", *tasks, "--as=alice", "--timeout=3m")
    found = re.findall(r"^(\S+) counted (\d+) words$", answers, re.MULTILINE)
    # Each document also has the words of its stamp.
    assert len({int(count) for _, count in found}) == len(found) == len(sizes)
    assert len({worker for worker, _ in found}) > 1
