"""docs/tutorial.md, typed into the shell of `make sandbox`: each command prints what the page shows."""

import asyncio
import contextlib
import re
import sys
from functools import partial

import pytest

from tests.support.sandbox.namespace import REPOSITORY
from tests.support.sandbox.waiting import eventually

PAGE = (REPOSITORY / "docs/tutorial.md").read_text()
STEPS = [
    step.partition("\n")[::2]
    for block in re.findall(r"^```console\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)
    for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]
]
# A script is quicker than a reader, so it may look before a change has arrived. These can be repeated.
ONLY_LOOKS = ("ask ", "fleetgate status", "fleetgate history")
END = "-- end of output --"

ID = r"\b[0-9a-f]{12}\b"
VARYING = {
    ID: "ID",
    r"\b[0-9a-f]{8}\b": "HASH",
    r"\b(\d+(\.\d+)?(ms|s|m))+\b": "TIME",
    r"\b10(\.\d+){3}\b": "ADDRESS",
    r"fleetgate-\d+": "LEADER",
    r"(?m)^Revision +\d+": "Revision NUMBER",
    r" +": " ",
}
# The page shows Caddy's output, and says that with Kong the names and details of `status` differ.
KONG_AS_CADDY = {
    r"kong-3\.\d+-\w+ +\d+ KiB": "caddy 5 KiB",
    r"(?m)^kong-(\d) +3\.[\d.]+ (.* ago).*": r"caddy-\1 - \2",
    r"(?m)^Live .*\n| +LIVE +LAST RELOAD": "",
    r"(?m)^Objects +4": "Objects 5",  # With Caddy the proxy Service counts, since it sets the ports.
}


def rewritten(text, replacements):
    for pattern, replacement in replacements.items():
        text = re.sub(pattern, replacement, text)
    return text.strip()


@contextlib.asynccontextmanager
async def sandbox_shell(proxy):
    shell = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "tests.support.sandbox", "--proxy", proxy),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        cwd=REPOSITORY,
    )

    async def enter(command):
        shell.stdin.write(f"{{ {command}\n}} </dev/null; echo '{END}'\n".encode())
        try:
            return (await shell.stdout.readuntil(f"{END}\n".encode())).decode().removesuffix(f"{END}\n")
        except asyncio.IncompleteReadError as error:
            pytest.fail(f"The sandbox ended:\n{error.partial.decode()}")

    try:
        await enter("true")  # Skips the welcome.
        yield enter
        await shell.communicate(b"exit 0\n")
        assert shell.returncode == 0
    finally:
        if shell.returncode is None:
            shell.kill()
            await shell.wait()


@pytest.mark.parametrize("proxy", ["caddy", pytest.param("kong", marks=pytest.mark.kong)])
async def test_each_command_prints_what_the_page_shows(proxy):
    replacements = (KONG_AS_CADDY if proxy == "kong" else {}) | VARYING
    own_ids = {}  # The page tells the reader to use the ids of their own output.

    async def follow(command, shown):
        printed = await enter(re.sub(ID, lambda shown_id: own_ids[shown_id[0]], command))
        assert rewritten(printed, replacements) == rewritten(shown, VARYING), f"$ {command}\n{printed}"
        own_ids.update(zip(re.findall(ID, shown), re.findall(ID, printed), strict=True))

    assert STEPS
    async with sandbox_shell(proxy) as enter:
        for command, shown in STEPS:
            if command.startswith(ONLY_LOOKS):
                await eventually(partial(follow, command, shown), asserts=True, interval=0.5)
            else:
                await follow(command, shown)
