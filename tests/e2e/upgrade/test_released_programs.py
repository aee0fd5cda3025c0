"""Programs written against the release's `dataplane_client` and gRPC API."""

import json
import sys

import pytest

from tests.support import release
from tests.support.history import SAMPLES
from tests.support.proxy_client import config, md5
from tests.support.sandbox import pki, process
from tests.support.sandbox.namespace import REPOSITORY
from tests.support.sandbox.simulated_kong import SimulatedKong


def test_the_client_keeps_its_names_and_gains_only_optional_parameters():
    today = release.client_surface()
    for name, released in json.loads((SAMPLES / "client-surface-1.json").read_text()).items():
        assert today[name][: len(released)] == released, name
        assert all("=" in added for added in today[name][len(released) :]), name


def test_the_admin_api_keeps_its_methods_fields_and_values():
    released, today = json.loads((SAMPLES / "api-surface-1.json").read_text()), release.api_surface()
    assert {name: today.get(name) for name in released} == released


@pytest.mark.parametrize("is_valid", [True, False])
async def test_the_example_in_the_releases_manual_runs(tmp_path, is_valid):
    body = config(plugins=[{"name": "cors" if is_valid else "nope"}])
    (tmp_path / "kong.json").write_bytes(body)
    (tmp_path / "ca.crt").write_bytes(pki.ca_file().read_bytes())
    async with SimulatedKong(identity=pki.issue("admin.proxy.test")) as kong:
        program = (SAMPLES / "client-example-1.txt").read_text()
        assert "https://192.0.2.10:8444" in program
        program = program.replace("https://192.0.2.10:8444", kong.admin_url)
        result = await process.run(
            sys.executable, "-c", program, cwd=tmp_path, env={"PYTHONPATH": REPOSITORY}
        )
        assert (kong.hash == md5(body)) == is_valid
    assert result.stderr == ""
    assert (
        result.stdout == "" if is_valid else result.stdout.startswith("plugin nope: name: plugin 'nope' not")
    )
