"""The client against a real Kong, and the simulated Kong against the same expectations."""

import contextlib
import json
import traceback
from dataclasses import asdict

import httpx
import pytest

from dataplane_client import beacon
from dataplane_client.client import BeaconAddress, Listener
from dataplane_client.errors import (
    ConfigRejected,
    ConfigTooLarge,
    FieldError,
    ProxyServerError,
    ProxyUnreachable,
)
from dataplane_client.options import Tls
from tests.support.proxy_client import AWKWARD_SECRET, client_of, config, fragments_in, md5
from tests.support.sandbox import network, pki
from tests.support.sandbox.kong import Kong
from tests.support.sandbox.simulated_kong import SimulatedKong
from tests.support.sandbox.waiting import eventually

SECRET = "hunter2-zebra"
ID = "00000000-0000-4000-8000-000000000001"
MIB = 1024 * 1024
CRASHING = {"name": "request-transformer", "config": {"add": {"querystring": [":x"]}}}
real_only = pytest.mark.kong


@pytest.fixture(scope="module")
async def real():
    limits = {
        "KONG_NGINX_ADMIN_CLIENT_MAX_BODY_SIZE": "2m",
        "KONG_NGINX_ADMIN_CLIENT_BODY_BUFFER_SIZE": "256k",
    }
    async with Kong(env=limits) as kong:
        yield kong


@pytest.fixture(scope="module")
async def simulated():
    async with SimulatedKong() as kong:
        kong.max_body_size = 2 * MIB
        kong.crash_on('":x"')
        yield kong


@pytest.fixture(params=[pytest.param("real", marks=real_only), "simulated"])
def kong(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def client(kong):
    async with client_of(kong) as client:
        yield client


async def test_identity(kong, client):
    identity = await client.identify()
    assert (identity.proxy, identity.router, identity.workers) == ("kong", "traditional_compatible", 1)
    assert identity.release >= (3, 4)
    assert identity.instance
    assert {"key-auth", "cors"} < identity.plugins
    assert identity.listeners == (Listener(8000, "http"), Listener(8443, "https"))
    assert identity.beacon == BeaconAddress(kong.address, 8000)


async def test_a_pushed_config_is_reported_by_its_md5_and_confirmed_by_its_digest(client):
    for digest, other in (("first", "second"), ("second", "first")):
        await client.push(config(digest))
        assert await client.read_hash() == md5(config(digest))
        await eventually(lambda digest=digest: client.confirm(digest))
        assert not await client.confirm(other)
    await client.push(config("second"))
    assert beacon.host("second").encode() in await client.dump()


async def test_a_config_without_entities_counts_as_none(client):
    await client.push(b'{"_format_version":"3.0"}')
    assert await client.read_hash() is None


async def test_a_rejection_names_the_entity_and_leaves_the_config(client):
    await client.push(config())
    with pytest.raises(ConfigRejected) as caught:
        await client.push(config(plugins=[{"id": ID, "name": "nope", "tags": ["team:a"]}]))
    (blamed,) = caught.value.entities
    assert (blamed.type, blamed.id, blamed.name, blamed.tags) == ("plugin", ID, "nope", ("team:a",))
    message = "plugin 'nope' not enabled; add it to the 'plugins' configuration property"
    assert blamed.errors == (FieldError("name", message),)
    assert await client.read_hash() == md5(config())


async def test_validating_one_entity(client):
    assert await client.validate("plugins", {"name": "cors"}) == ()
    assert [error.field for error in await client.validate("plugins", {"name": "nope"})] == ["name"]


async def test_a_crashed_validator_is_a_server_error(client):
    with pytest.raises(ProxyServerError):
        await client.push(config(plugins=[CRASHING]))
    with pytest.raises(ProxyServerError):
        await client.validate("plugins", CRASHING)


@pytest.mark.parametrize("size", [3 * MIB, 40 * MIB], ids=["just past", "past the kernel's buffers"])
async def test_a_config_past_the_body_limit_is_a_size_problem(client, size):
    with pytest.raises(ConfigTooLarge, match="nginx_admin_client_max_body_size"):
        await client.push(config(_comment="x" * size))


async def test_statuses_and_types_of_raw_replies(kong):
    as_yaml = {"Content-Type": "text/yaml"}
    async with httpx.AsyncClient(
        base_url=kong.admin_url, verify=pki.unverified_context(), timeout=30
    ) as admin:
        body = config("raw", consumers=[{"username": "a", "keyauth_credentials": [{"key": SECRET}]}])
        accepted = await admin.post("/config?check_hash=1", content=body, headers=as_yaml)
        assert accepted.status_code == 201
        assert SECRET in json.dumps(accepted.json())
        assert (await admin.post("/config?check_hash=1", content=body, headers=as_yaml)).status_code == 304
        assert (await admin.get("/status/ready")).status_code == 404

        async def ask(host):
            headers = {"Host": host, beacon.HEADER: beacon.HEADER_VALUE}
            return (await admin.get(f"http://{kong.address}:8000{beacon.PATH}", headers=headers)).status_code

        async def answers():
            return [await ask(host) for host in (beacon.host("raw"), beacon.host("other"), "a.test")] == [
                308,
                426,
                404,
            ]

        await eventually(answers)


@real_only
async def test_a_config_past_the_body_buffer_is_a_size_problem(real):
    async with client_of(real) as client:
        with pytest.raises(ConfigTooLarge, match="nginx_admin_client_body_buffer_size"):
            await client.push(config(_comment="x" * MIB))


def restricting(value):
    return {"name": "ip-restriction", "config": {"allow": [value]}}


def consumers_with_one_key():
    return [{"username": name, "keyauth_credentials": [{"key": SECRET}]} for name in "ab"]


@real_only
@pytest.mark.parametrize(
    ("collections", "cause"),
    [
        ({"plugins": [restricting(SECRET)]}, "invalid ip or cidr range: '***'"),
        ({"plugins": [{"name": "pre-function", "config": {"access": [f"x {SECRET} y"]}}]}, "config: "),
        (
            {"plugins": [{"name": "request-transformer", "config": {"add": {"headers": [f"{SECRET} x:y"]}}}]},
            "config: ",
        ),
        ({"consumers": consumers_with_one_key()}, "uniqueness violation"),
        (
            {
                "consumers": [{"username": "a"}],
                "keyauth_credentials": [{"consumer": "a", "key": SECRET}] * 2,
            },
            "uniqueness violation",
        ),
        ({"plugins": [{"name": "cors", "config": {f"password:{SECRET}": True}}]}, "config: unknown field"),
        ({"certificates": [{"cert": SECRET, "key": SECRET}]}, "invalid certificate"),
        ({"routes": [{"name": "a", "paths": ["/a"], "service": "missing"}]}, "dangling reference"),
    ],
    ids=["whole", "lua", "part", "nested key", "key", "field name", "certificate", "no detail"],
)
async def test_a_rejection_gives_its_cause_without_kongs_echo_of_secrets(real, collections, cause):
    async with client_of(real) as client:
        with pytest.raises(ConfigRejected) as caught:
            await client.push(config(**collections))
    error = caught.value
    if real.release == (3, 4) and "keyauth_credentials" in collections:
        cause = "without saying why"  # That Kong drops this error as it flattens it.
    assert cause in str(error)
    everything = "".join([repr(error), repr(vars(error)), *traceback.format_exception(error)])
    assert "hunter2" not in everything
    assert "zebra" not in everything


def spoilt(fields, path=()):
    """For each field of a schema, a config with the secret in it in each way that Kong may quote."""
    for name, field in (pair for each in fields for pair in each.items()):
        if field["type"] == "record":
            yield from spoilt(field["fields"], (*path, name))
            continue
        text = f"{AWKWARD_SECRET}:{AWKWARD_SECRET}"
        value = {"array": [text], "set": [text], "map": {AWKWARD_SECRET: text}}.get(field["type"], text)
        for step in reversed((*path, name)):
            value = {step: value}
        yield value


@real_only
async def test_no_field_of_any_bundled_plugin_gives_away_a_fragment(real):
    quoted = 0
    async with client_of(real, keep_verbatim_errors=True) as client:
        for name in sorted((await client.identify()).plugins):
            fields = (await client.get(f"/schemas/plugins/{name}"))["fields"]
            schema = next(each["config"] for each in fields if "config" in each)
            for settings in (*spoilt(schema["fields"]), {"zqx": 1}, {"zqx.zqx": 1}):
                with contextlib.suppress(ProxyServerError):
                    errors = await client.validate("plugins", {"name": name, "config": settings})
                    assert not fragments_in(repr(errors)), name
                    quoted += any(fragments_in(str(each.verbatim)) for each in errors)
    assert quoted > 100


@real_only
async def test_a_credentials_name_is_as_secret_as_the_rest_of_it(real):
    credential = {"consumer": ID, "name": "zqx", "redirect_uris": [AWKWARD_SECRET]}
    async with client_of(real) as client:
        with pytest.raises(ConfigRejected, match="redirect_uris") as caught:
            await client.push(
                config(consumers=[{"id": ID, "username": "a"}], oauth2_credentials=[credential])
            )
    assert not fragments_in(f"{caught.value} {list(map(asdict, caught.value.entities))}")


@real_only
async def test_a_long_list_of_faults_is_kept_whole_and_told_in_short(real):
    ranges = {"name": "ip-restriction", "config": {"allow": [f"x{number}" for number in range(24_000)]}}
    async with client_of(real) as client:
        with pytest.raises(ConfigRejected, match="23,997 more") as caught:
            await client.push(config(plugins=[ranges]))
    assert len(caught.value.entities[0].errors) == 24_000
    assert len(str(caught.value)) < 500


@real_only
async def test_validation_errors_have_paths_and_no_secrets(real):
    async with client_of(real) as client:
        masked = FieldError("config.allow.1", "invalid ip or cidr range: '***'")
        assert await client.validate("plugins", restricting(SECRET)) == (masked,)
        (whole,) = await client.validate("plugins", {"name": "rate-limiting", "config": {}})
        assert (whole.field, whole.message[:12]) == ("", "at least one")
        assert "data" in await client.get("/routes")


@real_only
async def test_the_beacon_is_asked_through_the_proxy_protocol_over_ipv6(start_kong):
    address = network.address6()
    listen = {"KONG_PROXY_LISTEN": f"[{address}]:8000 proxy_protocol"}
    kong = await start_kong(address=address, admin_mtls=True, env=listen)
    identity = pki.issue("client.test")
    tls = Tls(ca=pki.ca_file(), certificate=identity.cert_pem, key=identity.key_pem)
    async with client_of(kong, tls=tls, server_name=None) as client:
        await client.push(config())
        await eventually(lambda: client.confirm("one"))
    async with client_of(kong) as stranger:
        with pytest.raises(ProxyUnreachable, match="requires a client certificate"):
            await stranger.read_hash()
