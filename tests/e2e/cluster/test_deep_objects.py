import json

import orjson

from controlplane.kube.client import KubeOptions, connect
from tests.support.kube_client import only, watching
from tests.support.sandbox.waiting import eventually


async def create_plugin(kube, name, depth):
    """As text, since Python's encoders refuse what the API server takes."""
    head = {"apiVersion": "configuration.konghq.com/v1", "kind": "KongPlugin", "metadata": {"name": name}}
    config = '{"a":' * depth + r'"]}\"["' + "}" * depth
    text = f'{json.dumps(head)[:-1]}, "plugin": "cors", "config": {config}}}'
    path = f"/apis/configuration.konghq.com/v1/namespaces/{kube.namespace}/kongplugins"
    async with connect(KubeOptions(str(kube.cluster.controller_kubeconfig))) as api:
        await api.request("POST", path, body=orjson.Fragment(text))
    return f"{path}/{name}"


async def test_an_object_nested_beyond_what_the_parser_reads_does_not_stop_its_kind(kube):
    paths = [await create_plugin(kube, "listed", 1100)]
    try:
        async with watching(kube, disabled_switches=only("kongplugin")) as watched:
            paths += [await create_plugin(kube, "watched", 1100), await create_plugin(kube, "plain", 1)]
            await eventually(lambda: watched.names("KongPlugin") == {"listed", "watched", "plain"})
            assert watched.get("KongPlugin", "plain").config == {"a": ']}"['}
            assert watched.get("KongPlugin", "listed").plugin == "cors"
    finally:
        async with connect(KubeOptions(str(kube.cluster.controller_kubeconfig))) as api:
            for path in paths:
                await api.request("DELETE", path)
