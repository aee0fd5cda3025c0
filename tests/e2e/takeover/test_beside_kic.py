"""`fleetgate compare`, the shadow and the hold, on a Kong that real KIC has configured."""

import json

import pytest

from tests.support import objects as o
from tests.support.rejections import FLAGS, all_answer, answer
from tests.support.sandbox import manifests as m
from tests.support.sandbox import process
from tests.support.sandbox.fleetgate import COMMAND
from tests.support.sandbox.namespace import REPOSITORY
from tests.support.sandbox.waiting import eventually

pytestmark = [pytest.mark.kong, pytest.mark.kic]

SECRET = "open-sesame"


def estate(echo):
    """KIC's wildcard covers any number of labels. Ours covers one, and leaves the rest to an open route."""
    limit = m.secret("limit", {"config": json.dumps({"hour": 1000, "redis_password": SECRET})})
    return [
        m.ingress_class(),
        m.backend("a", echo),
        o.plugin("auth", "key-auth"),
        limit,
        o.plugin("limit", "rate-limiting", configFrom=o.from_secret("limit", "config")),
        o.credential("key", "key-auth", key=SECRET),
        o.credential("login", "basic-auth", username="ada", password=SECRET),
        o.credential("token", "jwt", key="ada", algorithm="HS256", secret=SECRET),
        o.consumer("ada", "key", "login", "token"),
        o.ingress("staff", host="*.staff.test", plugins="auth,limit"),
        o.ingress("rest", host=None),
    ]


async def test_a_takeover_that_would_open_a_route_is_named_held_and_cured(
    kube, start_kong, start_echo, start_kic, start_fleetgate, tmp_path
):
    kong = await start_kong("expressions", admin_tls=False)
    await kube.apply(estate(await start_echo("web")))
    scope, admin = f"--watch-namespace={kube.namespace}", f"--kong-admin-url={kong.admin_url}"
    kic = await start_kic(scope, admin, "--update-status=false", f"--publish-service={kube.namespace}/a")
    await all_answer([kong], {"a.staff": 401, "a.b.staff": 401, "other": "web"})

    async def has_every_credential():
        return (await kong.admin.get("/jwts")).json()["data"]

    await eventually(has_every_credential)
    await kic.terminate()
    kics_hash = await kong.config_hash()

    async def compare(*flags):
        cluster = f"--kubeconfig={kube.cluster.controller_kubeconfig}"
        result = await process.run(*COMMAND, "compare", cluster, scope, *flags, cwd=REPOSITORY, check=False)
        assert SECRET not in result.stdout + result.stderr
        return result

    held = await compare(admin, "-o", "json")
    (lost,) = (each for each in json.loads(held.stdout)["changes"] if each["holdsTakeover"])
    assert (held.returncode, lost["aspect"], lost["request"]["url"]) == (5, "guard", "http://x.x.staff.test/")
    assert [each["name"] for each in lost["objects"]] == ["staff", "rest", "auth", "limit"]

    saved = tmp_path / "kong.json"
    saved.write_text((await kong.admin.get("/config")).text)
    cured = await compare(f"--kong-config={saved}", "--dialect=kong-3.9-expressions", "--matching=kic")
    assert (cured.returncode, cured.stdout[:22]) == (0, "No answer would change"), cured.stdout + cured.stderr

    gate = await start_fleetgate(scope, admin, *FLAGS, "--force-leader-election=disabled")
    await eventually(lambda: gate.metric("fleetgate_takeover_held_proxies"))
    shown = await gate.cli("compare", check=False)
    assert shown.returncode == 5 and "GET http://x.x.staff.test/" in shown.stdout
    for text in (shown.stdout, (await gate.cli("status", check=False)).stdout, gate.logs):
        assert "--matching=kic" in text and SECRET not in text
    assert await kong.config_hash() == kics_hash
    await gate.terminate()

    gate = await start_fleetgate(scope, admin, *FLAGS, "--force-leader-election=disabled", "--matching=kic")
    await eventually(lambda: gate.metric("fleetgate_proxies", state="synced"))
    assert await kong.config_hash() != kics_hash
    assert await answer(kong, "a.b.staff") == 401
    assert await answer(kong, "a.b.staff", headers={"apikey": SECRET}) == "web"
