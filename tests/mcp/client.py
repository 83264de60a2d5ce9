"""Drives `refute mcp` with the official client, in a folder that has the toy store and its plan."""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters

SERVER = StdioServerParameters(command=sys.argv[1], args=["mcp"])
TOOLS = [
    "discover",
    "lint",
    "run",
    "explore",
    "follow",
    "cancel",
    "explain",
    "query",
    "shrink",
]


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    assert len(result.content[0].text) < 9000, result
    return result.structured_content


async def finished(client, job):
    while job["state"] == "running":
        job = await call(client, "follow", id=job["id"])
    assert job["state"] == "finished", job
    return job


async def find_a_bug(client):
    assert [tool.name for tool in (await client.list_tools()).tools] == TOOLS
    assert "untrusted_data" in client.instructions
    assert "Reads are linearizable" in json.dumps(await call(client, "discover"))
    assert (await call(client, "lint", plan="plan.yaml"))["untrusted_data"]["valid"]

    job = await call(
        client, "run", plan="plan.yaml", tier="smoke", set={"bug": "lying"}
    )
    assert job["state"] == "running", job
    ended = await finished(client, job)
    assert ended["exit_code"] == 1, ended
    finding = ended["untrusted_data"]["findings"][0]["id"]

    explained = await call(client, "explain", run=job["id"], what=finding)
    for told in ["onerror=alert(1)", "serving with"]:
        assert told in json.dumps(explained["untrusted_data"]), explained
    return job["id"]


async def look_into(client, run):
    sql = "SELECT count(*) AS lies FROM ops WHERE trial = 1 AND output LIKE '%onerror%'"
    rows = (await call(client, "query", run=run, sql=sql))["untrusted_data"]["rows"]
    assert rows[0]["lies"] > 0, rows

    job = await call(client, "shrink", run=run, scenario="s", budget="1s")
    shrunk = (await finished(client, job))["untrusted_data"]
    assert (await call(client, "lint", plan=shrunk["plan"]))["untrusted_data"]["valid"]


async def main():
    async with Client(SERVER, mode="auto") as client:
        run = await find_a_bug(client)
        print("auto", client.protocol_version)
    # A later server knows the run by its id.
    async with Client(SERVER, mode="legacy") as client:
        await look_into(client, run)
        print("legacy", client.protocol_version)


asyncio.run(main())
