"""The commands with only a kubeconfig, on a release of the chart and the API server's own RBAC and proxy."""

import contextlib
import json
import os
import secrets
import sys
import tomllib
from types import SimpleNamespace

import httpx
import pytest

from controlplane.admin import relay_protocol as protocol
from controlplane.admin.v1 import history_pb2
from tests.support.chart import CHART, Pod, admit_to_proxy, helm, publish
from tests.support.sandbox import manifests as m
from tests.support.sandbox import network, pki, process, tools
from tests.support.sandbox.api import Api, ApiError
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.fleetgate import COMMAND, Fleetgate, no_kubeconfig
from tests.support.sandbox.namespace import REPOSITORY
from tests.support.sandbox.waiting import eventually

SERVICES = ("fleetgate-commands", "fleetgate-commands-any")
ROLLBACK = "/fleetgate.v1.HistoryService/Rollback"


def certified(name, group):
    identity = pki.issue("user.test", ca=pki.USER_CA, common_name=name, organization_name=group)
    return {"client-certificate": str(identity.cert_file), "client-key": str(identity.key_file)}


def by_plugin(code):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never"}
    return {"exec": plugin | {"command": sys.executable, "args": ["-c", code]}}


def giving(**status):
    credential = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}
    return by_plugin(f"print({json.dumps(credential)!r})")


def isolated(**variables):
    return no_kubeconfig() | variables


async def fleetgate(*arguments, **variables):
    return await process.run(*COMMAND, *arguments, env=isolated(**variables), cwd=REPOSITORY, check=False)


@pytest.fixture(scope="module")
async def rig(cluster):
    async with cluster.scope() as kube, contextlib.AsyncExitStack() as stack:
        home, shop = kube.namespace, await kube.new_namespace()
        await kube.apply(m.resource("v1", "ServiceAccount", "ci"))
        viewers = [
            {"kind": "Group", "name": "devs"},
            {"kind": "ServiceAccount", "name": "ci", "namespace": home},
        ]
        values = {
            "proxy": {"type": "caddy"},
            "admissionWebhook": {"enabled": False},
            "commands": {"viewers": viewers, "operators": [{"kind": "Group", "name": "platform"}]},
        }
        where = {"kubeconfig": cluster.kubeconfig}
        await helm("install", "fleetgate", CHART, "--namespace", home, values=values, **where)
        stack.push_async_callback(helm, "uninstall", "fleetgate", "--namespace", home, **where)

        async def run(name):
            return await stack.enter_async_context(Pod(kube, await kube.get("Deployment", name)))

        proxy, echo = await run("fleetgate-proxy"), await stack.enter_async_context(Echo("web"))
        for name in ("fleetgate-proxy-admin", "fleetgate-proxy"):
            await publish(kube, name, proxy)
        await kube.apply(m.backend("web", echo, namespace=shop), m.ingress("web", "web", namespace=shop))
        leader = await run("fleetgate")
        await leader.until(lambda: "Became the leader" in leader.logs)
        standby = await run("fleetgate")
        for replica in (leader, standby):
            await replica.until(lambda replica=replica: replica.passes("readinessProbe"))
        # Only the standby, so that every answer has had to find the leader.
        for name in SERVICES:
            await admit_to_proxy(kube, name, standby)

        def kubeconfig(user, namespace=home):
            return cluster.kubeconfig_for(user=user, namespace=namespace)

        viewer, operator = kubeconfig(certified("vera", "devs")), kubeconfig(certified("otto", "platform"))
        yield SimpleNamespace(**locals())


async def test_every_kind_of_credential_gets_the_leaders_status(rig):
    token, identity = (
        await rig.kube.token("ci"),
        pki.issue("a.test", ca=pki.USER_CA, common_name="eve", organization_name="devs"),
    )
    users = (
        {"token": token},
        certified("vera", "devs"),
        giving(token=token),
        giving(clientCertificateData=identity.cert_pem, clientKeyData=identity.key_pem),
    )
    for user in users:
        result = await fleetgate("status", "-o", "json", "--kubeconfig", rig.kubeconfig(user))
        assert result.returncode == 0, result.stderr
        status = json.loads(result.stdout)
        assert status["answeredBy"].startswith(f"{rig.leader.name}_")
        assert [each["pod"] for each in status["proxies"]] == [rig.proxy.name]


async def test_rbac_tells_reading_from_rolling_back_and_the_caller_is_named(rig):
    impersonating = rig.kubeconfig({"token": rig.cluster.token, "as": "ivan", "as-groups": ["devs"]})
    for kubeconfig in (rig.viewer, impersonating):
        refused = await fleetgate("rollback", "served", KUBECONFIG=kubeconfig)
        assert refused.returncode == 4 and "needs the Role fleetgate-operator" in refused.stderr
    stranger = await fleetgate("history", KUBECONFIG=rig.kubeconfig(certified("sam", "sales")))
    assert stranger.returncode == 4
    assert "Change requested" not in rig.leader.logs

    done = await fleetgate("rollback", "served", KUBECONFIG=rig.operator)
    assert done.returncode == 0 and f"{rig.home}/fleetgate, in the context sandbox" in done.stderr
    assert "otto (as fleetgate-operator)" in (await fleetgate("status", KUBECONFIG=rig.viewer)).stdout
    assert "Resumed" in (await fleetgate("resume", KUBECONFIG=rig.operator)).stdout


async def token_of(rig, account, audience, api=None, seconds=600):
    path = rig.kube.path("ServiceAccount", account) + "/token"
    spec = {"audiences": [audience] if audience else [], "expirationSeconds": seconds}
    return (await (api or rig.cluster.api).request("POST", path, {"spec": spec}))["status"]["token"]


async def test_a_pod_that_calls_the_port_itself_cannot_roll_back(rig):
    async def attempt(token="", user="admin", body=None):
        body = body or protocol.frame(0, history_pb2.RollbackRequest(revision="served").SerializeToString())
        headers = {protocol.TOKEN_HEADER: token, protocol.USER_HEADER: user, "X-Remote-User": "admin"}
        async with httpx.AsyncClient(verify=pki.unverified_context()) as client:
            url = f"https://{rig.leader.address}:{rig.leader.ports['relay']}{ROLLBACK}"
            response = await client.post(url, content=body, headers=headers)
        ((_, ending),) = protocol.frames([response.content])
        return protocol.read_ending(ending)[0].name

    changes, admins = rig.leader.logs.count("Change requested"), protocol.audience_for("admin")
    operators = await token_of(rig, "fleetgate-operator", admins)
    for token in ("", secrets.token_hex(), rig.cluster.token, await rig.kube.token("ci")):
        assert await attempt(token) == "UNAUTHENTICATED"
    assert await attempt(operators, user="otto") == "UNAUTHENTICATED"
    for account in ("ci", "fleetgate-viewer"):
        assert await attempt(await token_of(rig, account, admins)) == "PERMISSION_DENIED"
    assert await attempt(operators, body=b"no message") == "INVALID_ARGUMENT"
    assert rig.leader.logs.count("Change requested") == changes


async def test_a_viewers_rights_open_nothing_else(rig):
    api = Api(rig.cluster.url, await rig.kube.token("ci"))
    own = protocol.audience_for(f"system:serviceaccount:{rig.home}:ci")
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(api.close)
        for audience, seconds in ((protocol.audience_for("otto"), 600), ("", 600), (own, 3600)):
            with pytest.raises(ApiError, match="ValidatingAdmissionPolicy"):
                await token_of(rig, "fleetgate-viewer", audience, api, seconds)
        with pytest.raises(ApiError, match="forbidden"):
            await api.request(
                "POST", rig.kube.path("Service", "fleetgate-proxy-admin:2019") + "/proxy/config/"
            )
        made = Api(rig.cluster.url, await token_of(rig, "fleetgate-viewer", own, api))
        stack.push_async_callback(made.close)
        with pytest.raises(ApiError, match="Unauthorized"):
            await made.request("GET", "/apis")


async def test_as_a_kubectl_plugin_it_follows_the_context_and_its_namespace(rig):
    folder = process.workdir("bin")
    scripts = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["scripts"]
    module, function = scripts["kubectl-fleetgate"].split(":")
    (folder / "kubectl-fleetgate").write_text(f"#!{sys.executable}\nimport {module}\n{module}.{function}()\n")
    (folder / "kubectl-fleetgate").chmod(0o755)
    # Of two files, the first says which context is current. The second's leads nowhere.
    other = folder / "other"
    nowhere = rig.cluster.kubeconfig_for(token="none", server=f"https://{network.address()}:6443")
    other.write_text(nowhere.read_text().replace('"sandbox"', '"other"'))
    admins = rig.kubeconfig({"token": rig.cluster.token}, namespace=rig.shop)
    env = isolated(
        KUBECONFIG=f"{admins}:{other}", PATH=f"{folder}:{os.environ['PATH']}", PYTHONPATH=REPOSITORY
    )

    async def kubectl(*arguments):
        return await process.run(tools.path("kubectl"), "fleetgate", *arguments, env=env, check=False)

    assert f"Ingress {rig.shop}/web is served" in (await kubectl("wait", "ingress/web")).stdout
    assert (await rig.proxy.get(8000)).json()["name"] == "web"
    await rig.kube.apply(m.ingress("typo", "wbe", host="typo.test", namespace=rig.shop))
    late = await kubectl("wait", "ingress/typo", "--strict", "--timeout=3s")
    assert late.returncode == 1 and "Timed out" in late.stderr, late.stderr
    elsewhere = await kubectl("status", "--context", "other")
    assert elsewhere.returncode == 3 and "No answer through the API server" in elsewhere.stderr


async def test_mistakes_are_named(rig):
    in_shop, malformed = (
        rig.kubeconfig(certified("vera", "devs"), rig.shop),
        process.workdir("bad") / "config",
    )
    malformed.write_text("users: [{token: s3cret")
    failing = rig.kubeconfig(by_plugin("raise SystemExit('Log in first')"))
    for flags, code, words in (
        ([in_shop], 4, "Say where it is with --installation"),
        ([in_shop, "--installation", rig.home], 0, ""),
        ([in_shop, "--installation", "a/../b"], 2, "is not NAMESPACE[/NAME]"),
        ([rig.cluster.kubeconfig, "--installation", rig.shop], 3, "no Service has the label"),
        ([in_shop, "--context", "absent"], 2, "has no context 'absent'"),
        ([malformed], 2, "is not well formed"),
        ([failing], 4, "Log in first"),
    ):
        result = await fleetgate("history", "--kubeconfig", *flags)
        assert result.returncode == code and words in result.stderr, result.stderr
        assert "s3cret" not in result.stderr


async def test_an_address_wins_whether_given_or_answering_by_default(rig):
    flags = ("--force-leader-election=disabled", "--shadow")
    async with Fleetgate(rig.kube, *flags, env={"CONTROLLER_ADMIN_BIND_ADDRESS": None}, ready=False) as local:
        await eventually(local.healthz)

        async def answered_by(*flags):
            result = await fleetgate("status", "-o", "json", *flags, KUBECONFIG=rig.viewer)
            return result.stdout and json.loads(result.stdout)["answeredBy"]

        assert await eventually(lambda: answered_by("--address=:10257", "--context=sandbox")) == local.name
        assert await answered_by() == local.name
        assert (await answered_by("--context=sandbox")).startswith(f"{rig.leader.name}_")


async def test_a_watch_outlives_its_leader_and_an_unready_replica_still_answers(rig):
    command = [*COMMAND, "status", "--watch", "-o", "json"]
    async with process.Process(
        "watch", command, env=isolated(KUBECONFIG=rig.viewer), cwd=REPOSITORY
    ) as watch:
        await watch.until(lambda: f'"answeredBy": "{rig.leader.name}_' in watch.logs)
        await rig.leader.terminate()
        await watch.until(lambda: f'"leader": "{rig.standby.name}_' in watch.logs)

    async def watch_has_ended():
        metrics = (await rig.standby.get(rig.standby.ports["metrics"], "/metrics")).text
        return 'code="CANCELLED",method="WatchFleet"' in metrics

    await eventually(watch_has_ended)
    await rig.kube.apply(m.resource("v1", "Endpoints", SERVICES[0], subsets=[]))
    assert "Pushing again" in (await fleetgate("resync", KUBECONFIG=rig.operator)).stdout
