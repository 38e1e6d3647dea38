"""`xfer mcp`, through the official MCP client."""

import re
import shutil

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ListRootsResult, Root

pytestmark = pytest.mark.anyio
# "auto" takes the newest protocol that both sides speak; "legacy" is the `initialize` handshake.
either_protocol = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def connect(deployment):
    def client(cwd, **options):
        xfer = shutil.which("xfer", path=deployment.env["PATH"])
        server = StdioServerParameters(command=xfer, args=["mcp"], cwd=cwd, env=deployment.env)
        return Client(server, **options)

    return client


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    texts = [block.text for block in result.content]
    assert not result.is_error, texts
    return texts


async def name_of(client):
    [listing] = await call(client, "agents")
    return re.match(r"You are (\S+)\.\n", listing)[1]


@either_protocol
async def test_a_task_and_its_reply(deployment, connect, checkout, make_checkout, mode):
    async with (
        connect(checkout, mode=mode) as lead,
        connect(make_checkout("tools"), mode=mode) as worker,
    ):
        tools = {tool.name for tool in (await lead.list_tools()).tools}
        assert tools >= {"send", "reply", "receive", "read", "status", "cancel", "agents"}
        assert lead.protocol_version == {"auto": "2026-07-28", "legacy": "2025-11-25"}[mode]
        name = await name_of(worker)
        assert await call(worker, "receive") == [f"No mail for {name}."]

        await call(lead, "send", recipient=name, document="# Fix the login\n\nIt loops.")
        envelope, document = await call(worker, "receive", wait_seconds=10)
        assert f"**Sender cwd**: `{checkout}` (project app on machine " in envelope
        assert document.endswith("branch=fix/login -->\n# Fix the login\n\nIt loops.")

        task = re.search(r"\*\*Handoff\*\*: `(.+?)` \(task\)", envelope)[1]
        await call(worker, "reply", id=task, document="Fixed.")
        envelope, document = await call(lead, "receive", reply_to=task, wait_seconds=10)
        assert envelope.startswith(f"📨 [Xfer from {name}]")
        assert f"(notification), in reply to `{task}`" in envelope
        assert document.endswith("-->\nFixed.")

    assert [status["state"] for status in deployment.xfer("log")] == ["STATE_ACKED"] * 2


@either_protocol
async def test_the_clients_root_beats_the_folder_that_the_server_starts_in(
    deployment, connect, checkout, make_checkout, mode
):
    async def roots(_context):
        return ListRootsResult(roots=[Root(uri=checkout.as_uri())])

    deployment.xfer("agents", "add", "worker")
    async with connect(make_checkout("unrelated"), mode=mode, list_roots_callback=roots) as lead:
        await call(lead, "send", recipient="worker", document="Fix the login")

    handoff = deployment.receive("worker")["handoff"]
    assert handoff["agent"]["cwd"] == str(checkout)
    assert handoff["sender"].startswith("app-")


async def test_an_unknown_directory_is_asked_for_and_not_guessed(deployment, connect, checkout):
    deployment.xfer("agents", "add", "worker")
    task = {"recipient": "worker", "document": "Fix the login"}
    async with connect(deployment.home) as lead:
        refused = await lead.call_tool("send", task)
        assert refused.is_error
        assert "`cwd`" in refused.content[0].text
        await call(lead, "send", **task, cwd=str(checkout))

    assert deployment.receive("worker")["handoff"]["agent"]["cwd"] == str(checkout)
