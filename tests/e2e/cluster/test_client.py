import asyncio
import contextlib

import looptime
import psutil
import pytest

from controlplane.kube.client import (
    ApiError,
    ApiUnreachable,
    ClusterUnavailable,
    KubeOptions,
    RateLimiter,
    connect,
)
from controlplane.kube.state_document import ConfigMapDocument
from controlplane.resources.base import Key
from tests.support.sandbox import network
from tests.support.sandbox.waiting import eventually


async def refusal(**options):
    with pytest.raises(ClusterUnavailable) as raised:
        async with connect(KubeOptions(**{name: str(value) for name, value in options.items()})):
            pass
    assert "\n" not in str(raised.value)
    return str(raised.value)


async def test_an_ambient_kubeconfig_is_never_used(cluster, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.controller_kubeconfig))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    assert "pass --kubeconfig" in await refusal()


async def test_a_connection_that_carried_a_record_is_not_kept(cluster, kube):
    def connections():
        return {each.laddr for each in psutil.Process().net_connections()}

    others, text = connections(), "x" * 500_000
    async with connect(KubeOptions(str(cluster.controller_kubeconfig))) as api:
        assert connections() - others
        document = ConfigMapDocument(api, Key("ConfigMap", kube.namespace, "record"), "text")
        version = await document.write(text, "")
        await eventually(lambda: connections() <= others, 5)
        assert await document.read() == (text, version)
        await eventually(lambda: connections() <= others, 5)


async def test_an_unreachable_cluster_is_named(cluster):
    server = f"https://{network.address()}:6443"
    kubeconfig = cluster.kubeconfig_for(token="any", server=server)
    assert f"{server} cannot be reached" in await refusal(kubeconfig=kubeconfig)


async def test_refused_credentials_are_named(cluster):
    assert "Unauthorized" in await refusal(kubeconfig=cluster.kubeconfig_for(token="wrong"))


@pytest.mark.parametrize("text", [None, "", "just words", "users: [{token: MARKER", "clusters: 3", "a: b"])
async def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, text):
    path = tmp_path / "config"
    if text is not None:
        path.write_text(text)
    sentence = await refusal(kubeconfig=path)
    assert str(path) in sentence
    assert "MARKER" not in sentence


async def test_a_kubeconfig_saved_on_windows_works(cluster, tmp_path):
    path = tmp_path / "config"
    path.write_bytes(cluster.controller_kubeconfig.read_text().replace(", ", ",\r\n ").encode("utf-8-sig"))
    async with connect(KubeOptions(str(path))) as api:
        assert (await api.request("GET", "/api/v1/namespaces/default"))["kind"] == "Namespace"


async def test_apiserver_host_replaces_the_server_in_the_kubeconfig(cluster, api_proxy):
    async with connect(KubeOptions(str(cluster.controller_kubeconfig), api_proxy.url)) as api:
        await api.request("GET", "/api/v1/namespaces/default")
    assert api_proxy.requests[-1].name == "default"


async def test_a_pod_takes_up_its_rotated_token_at_the_first_refusal(
    cluster, api_proxy, tmp_path, monkeypatch
):
    token = tmp_path / "token"
    token.write_text(cluster.token)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", api_proxy.address)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    monkeypatch.setattr("kubernetes.aio.config.incluster_config.SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr("kubernetes.aio.config.incluster_config.SERVICE_CERT_FILENAME", str(cluster.ca_file))

    async with connect(KubeOptions()) as api:
        token.write_text(cluster.controller_token + "\n")
        api_proxy.fail(401, times=1)
        reply = await api.request(
            "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body={"kind": "SelfSubjectReview"}
        )
    assert reply["status"]["userInfo"]["username"] == "fleetgate"


async def test_a_refusal_and_a_missing_answer_are_told_apart(api_proxy):
    async with connect(KubeOptions(str(api_proxy.kubeconfig))) as api:
        with pytest.raises(ApiError, match='"absent" not found') as raised:
            await api.request("GET", "/api/v1/namespaces/absent")
        assert raised.value.status == 404

        api_proxy.hold()
        with pytest.raises(ApiUnreachable, match="in time"):
            await api.request("GET", "/version", timeout=0.05)


def test_the_limiter_allows_a_burst_and_then_the_rate():
    async def turns(limiter, count):
        loop = asyncio.get_running_loop()
        started, times = loop.time(), []
        for _ in range(count):
            await limiter.acquire()
            times.append(loop.time() - started)
        return times

    async def scenario():
        limiter = RateLimiter(qps=2, burst=3)
        assert await turns(limiter, 5) == [0, 0, 0, 0.5, 1]
        await asyncio.sleep(3600)
        assert await turns(limiter, 5) == [0, 0, 0, 0.5, 1]

    with contextlib.closing(looptime.new_event_loop()) as loop:
        loop.run_until_complete(scenario())
