"""Running programs and waiting on conditions."""

import contextlib
import socket
import subprocess
import time
from pathlib import Path

import yaml

REPO = Path(__file__).resolve().parents[2]
VERSION = yaml.safe_load((REPO / "helm/Chart.yaml").read_text())["appVersion"]


class CommandFailed(Exception):
    pass


def run(*command, stdin="", **options):
    """Returns the command's stdout, or raises with all that it printed."""
    done = subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=600, check=False, **options
    )
    if done.returncode != 0:
        raise CommandFailed(f"{command[0]} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def succeeds(command, *args, **options):
    try:
        command(*args, **options)
    except CommandFailed as failure:
        print(failure)
        return False
    return True


@contextlib.contextmanager
def background(folder, program, *args, env):
    """Runs a program in `folder`, where its log goes too, until the block ends."""
    with (
        (folder / f"{Path(program).name}.log").open("a") as log,
        subprocess.Popen(
            [program, *args], cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def wait_for(what, condition, seconds=180):
    """Returns the first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.5)
    return result


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports
