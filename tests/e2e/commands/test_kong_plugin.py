"""`fleetgate kong-plugin`"""

import pytest
import yaml
from click.testing import CliRunner

from controlplane.cli.main import main
from tests.support.sandbox.namespace import REPOSITORY

SOURCES = {
    file.name: file.read_text() for file in (REPOSITORY / "controlplane/proxies/kong/plugin").glob("*.lua")
}


def run(*arguments):
    return CliRunner().invoke(main, ["kong-plugin", *map(str, arguments)])


def test_it_replaces_an_older_version_and_leaves_other_plugins(tmp_path):
    ours, other = tmp_path / "kong/plugins/fleetgate", tmp_path / "kong/plugins/other"
    for file in (ours / "handler.lua", ours / "daos.lua", other / "handler.lua"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("old")

    result = run(tmp_path)

    assert f"KONG_LUA_PACKAGE_PATH='{tmp_path}/?.lua;;'" in result.stdout
    assert {file.name: file.read_text() for file in ours.iterdir()} == SOURCES
    assert (other / "handler.lua").read_text() == "old"


async def test_the_api_server_takes_the_configmap_that_the_values_name(kube):
    printed = run("--configmap", "-n", kube.namespace).stdout
    (stored,) = await kube.apply(printed)

    assert stored["data"] == SOURCES
    values = {"plugins": {"configMaps": [{"pluginName": "fleetgate", "name": stored["metadata"]["name"]}]}}
    assert yaml.safe_load(run("--values", "kong").stdout) == values
    assert yaml.safe_load(run("--values", "ingress").stdout) == {"gateway": values}
    assert printed.startswith("# Values for the chart kong/kong:\n#   plugins:")


@pytest.mark.parametrize("arguments", [(), ("DIR", "--configmap"), ("DIR", "-n", "kong")])
def test_it_does_one_thing_at_a_time(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run(*arguments)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "--configmap" in result.stderr


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "kong").touch()
    result = run(tmp_path)
    assert result.exit_code == 1
    assert f"Cannot write {tmp_path}/kong/plugins/fleetgate: Not a directory" in result.stderr
