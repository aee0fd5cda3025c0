"""How the Kong client reports a proxy that is absent, slow, busy, untrusted or of the wrong sort."""

import pytest
import trustme

from dataplane_client.errors import ProxyBusy, ProxyIncompatible, ProxyUnreachable
from dataplane_client.kong import KongClient
from dataplane_client.options import ClientOptions, Tls
from tests.support.proxy_client import client_of, config, md5
from tests.support.sandbox import pki
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.simulated_kong import SimulatedKong
from tests.support.sandbox.waiting import eventually


@pytest.fixture
async def kong():
    async with SimulatedKong() as kong:
        yield kong


@pytest.mark.parametrize(
    ("settings", "sentence"),
    [
        ({"database": "postgres"}, "has a database .* set KONG_DATABASE=off"),
        ({"version": "3.3.1"}, "3.4 or later"),
    ],
)
async def test_an_unsupported_kong_is_explained(settings, sentence):
    async with SimulatedKong(**settings) as kong, client_of(kong) as client:
        with pytest.raises(ProxyIncompatible, match=sentence):
            await client.read_hash()
            await client.identify()


@pytest.mark.parametrize(("version", "expected"), [("3.4.0", False), ("3.4.1", True), ("3.9.0", True)])
async def test_only_kong_3_4_0_knows_no_queries(version, expected):
    async with SimulatedKong(version=version) as kong, client_of(kong) as client:
        assert (await client.identify()).knows_queries is expected


async def test_another_server_is_not_taken_for_kong():
    async with Echo() as echo, KongClient(f"http://{echo.address}:{echo.port}") as client:
        with pytest.raises(ProxyIncompatible, match="not Kong's Admin API"):
            await client.read_hash()


async def test_a_push_is_in_doubt_only_if_it_was_sent(kong):
    async with client_of(kong) as client:
        kong.lose_reply()
        with pytest.raises(ProxyUnreachable) as lost:
            await client.push(config())
        assert lost.value.maybe_delivered
        assert len(kong.pushes) == 1
        assert await client.read_hash() == md5(config())
    await kong.stop()
    async with client_of(kong) as client:
        with pytest.raises(ProxyUnreachable, match="connection refused") as refused:
            await client.push(config())
        assert not refused.value.maybe_delivered


async def test_a_silent_proxy_times_out(kong):
    kong.black_hole()
    async with client_of(kong, timeout=0.05) as client:
        with pytest.raises(ProxyUnreachable, match=r"no answer within 0\.05 s"):
            await client.read_hash()


@pytest.mark.parametrize(("asked", "wait"), [(10, 10), (86400, 60), ("soon", 1)])
async def test_a_busy_proxy_says_how_long_to_wait(kong, asked, wait):
    kong.refuse(429, retry_after=asked)
    async with client_of(kong) as client:
        with pytest.raises(ProxyBusy) as caught:
            await client.push(config())
    assert caught.value.retry_after == wait


async def test_identity_is_asked_again_only_on_a_new_connection(kong):
    async with client_of(kong) as client:
        for _ in range(3):
            await client.read_hash()
            first = await client.identify()
        assert (kong.requests["GET /"], kong.admin_server.accepted) == (1, 1)
        await kong.restart(flavour="expressions")
        await client.read_hash()
        second = await client.identify()
    assert second.router == "expressions"
    assert second.instance != first.instance


async def test_confirming_takes_one_request_for_one_worker_and_waits_for_the_slowest_of_several():
    async with SimulatedKong() as one, client_of(one) as client:
        await client.push(config())
        assert await client.confirm("one")
        assert one.requests["beacon"] == 1
    async with SimulatedKong(workers=3, lag=[0, 0, 0.3]) as several, client_of(several) as client:
        await client.push(config())
        await eventually(lambda: client.confirm("one"))
        assert several.serves("one.fleetgate")


async def test_headers_are_sent_and_never_shown(kong):
    options = {"headers": (("Kong-Admin-Token", "hunter2"),)}
    async with client_of(kong, **options) as client:
        await client.read_hash()
    assert kong.last_headers["kong-admin-token"] == "hunter2"
    assert "hunter2" not in repr(ClientOptions(**options))


async def test_a_header_cannot_carry_another(kong):
    async with client_of(kong, headers=(("a", "b\r\nInjected: yes"),)) as client:
        with pytest.raises(ProxyUnreachable, match="not valid"):
            await client.read_hash()
    assert not kong.requests


async def test_a_certificate_for_another_name_gets_no_config_unless_verification_is_off(kong):
    async with client_of(kong, server_name="other.test") as client:
        with pytest.raises(ProxyUnreachable, match=r"not trusted.*other\.test"):
            await client.push(config())
    assert not kong.pushes
    async with client_of(kong, server_name="other.test", tls=Tls(skip_verify=True)) as client:
        await client.push(config())
    assert kong.hash == md5(config())


async def test_half_rotated_files_leave_the_last_good_pair_in_use(kong, tmp_path):
    old, new_ca = pki.issue("client.test"), trustme.CA()
    new = pki.issue("client.test", ca=new_ca)
    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    certificate.write_text("\ufeff" + old.cert_pem.replace("\n", "\r\n"))
    key.write_text(old.key_pem)
    kong.client_ca = pki.CA
    async with client_of(kong, tls=Tls(ca=pki.ca_file(), certificate=certificate, key=key)) as client:
        key.write_text(new.key_pem)
        await client.push(config())
        certificate.write_text(new.cert_pem)
        await kong.restart(client_ca=new_ca)
        await client.push(config("two"))
    assert kong.hash == md5(config("two"))


def test_unusable_tls_settings_name_their_cause(tmp_path):
    with pytest.raises(ValueError, match=r"CA certificate in .*missing\.crt"):
        Tls(ca=tmp_path / "missing.crt")
    with pytest.raises(ValueError, match="given together"):
        Tls(certificate="text")
    with pytest.raises(ValueError, match="client certificate with its key"):
        Tls(certificate=pki.issue("a.test").cert_pem, key=pki.issue("b.test").key_pem)
