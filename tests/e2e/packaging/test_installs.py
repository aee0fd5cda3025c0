"""Installing needs a package registry, which the sandbox cannot reach, so .ci/run does that part."""

import os
from pathlib import Path

import pytest

from controlplane.proxies.kong import plugin_files
from tests.support.sandbox import manifests as m
from tests.support.sandbox import process

INSTALLS = [Path(each) for each in os.environ.get("FLEETGATE_INSTALLS", "").split(os.pathsep) if each]


pytestmark = [
    pytest.mark.skipif(
        not INSTALLS, reason="FLEETGATE_INSTALLS names no virtualenv with Fleetgate installed"
    ),
    pytest.mark.parametrize("venv", INSTALLS or [Path("none")], ids=lambda venv: venv.name),
]


async def test_an_install_has_the_kong_plugin(venv, tmp_path):
    await process.run("env", "-i", "-C", tmp_path, venv / "bin/fleetgate", "kong-plugin", "lua")
    written = {file.name: file.read_text() for file in (tmp_path / "lua/kong/plugins/fleetgate").iterdir()}
    assert written == plugin_files.sources()


async def test_an_install_runs_outside_the_checkout(venv, cluster, kube, fleet, start_caddy, start_echo):
    caddy, echo = await start_caddy(), await start_echo("web")
    await fleet.publish(caddy)
    await kube.apply(m.gateway_class(), m.gateway(), m.backend("web", echo), m.httproute("r", "web"))
    home = process.workdir("elsewhere")
    elsewhere = [
        "env",
        "-i",
        "-C",
        str(home),
        f"HOME={home}",
        "KUBECONFIG=/dev/null",
        str(venv / "bin/fleetgate"),
    ]
    plugin = await process.run(*elsewhere[:-1], venv / "bin/kubectl-fleetgate", "--help")
    assert plugin.stdout.startswith("Usage: kubectl fleetgate")
    flags = [
        *fleet.flags,
        f"--kubeconfig={cluster.controller_kubeconfig}",
        f"--election-namespace={kube.namespace}",
    ]

    async with process.Process("fleetgate", [*elsewhere, "run", *flags]) as gate:
        await kube.wait_for("HTTPRoute", "r", "Programmed")
        assert (await caddy.request("/")).json()["name"] == "web"
        assert caddy.name in (await process.run(*elsewhere, "status")).stdout
        assert await gate.terminate() == 0
