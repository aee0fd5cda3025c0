"""Mistakes that only the libraries beneath the flags notice."""

import pytest

from controlplane.admin.address import Address
from controlplane.app import options as wiring
from controlplane.app.settings.settings import Settings
from controlplane.kube.client import ClusterUnavailable, KubeOptions, connect


@pytest.mark.parametrize("host", ["http://a..test", "http://127.0.0.1:99999"])
async def test_a_malformed_api_server_address_is_named(host):
    with pytest.raises(ClusterUnavailable, match="not a valid URL"):
        async with connect(KubeOptions(apiserver_host=host)):
            pass


def test_a_malformed_host_to_listen_on_is_refused():
    with pytest.raises(ValueError, match="neither a name nor an address"):
        Address.parse("10.0..1:10254")


def test_a_malformed_admin_url_is_named():
    with pytest.raises(ValueError, match="--kong-admin-url"):
        wiring.fleet_options(Settings(kong_admin_url=("http://localhost:8001\\",)))


def test_a_token_file_that_is_not_text_is_named(tmp_path):
    (file := tmp_path / "token").write_bytes("token".encode("utf-16"))
    with pytest.raises(ValueError, match="--kong-admin-token-file"):
        wiring.client_options(Settings(kong_admin_token_file=file))


@pytest.mark.parametrize("name", ["", "My_Election", "a/b"])
def test_an_election_id_must_be_a_name(name):
    with pytest.raises(ValueError, match="cannot be the name of a Lease"):
        wiring.election_options(Settings(election_id=name), "")
