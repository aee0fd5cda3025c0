"""Short ways to write the objects that these tests need."""

from tests.support.sandbox import manifests as m

KONG = "configuration.konghq.com"
OUR_CLASS = {"kubernetes.io/ingress.class": "kong"}

# Each case's own host. A Service named after a backend leads to it.
HOST = "case-host.test"
ADDRESSES = {"a": "192.0.2.101", "b": "192.0.2.102", "c": "192.0.2.103"}


def annotated(keywords):
    """Turn `strip_path="true"` into the annotation konghq.com/strip-path."""
    return {
        name if "/" in name else f"konghq.com/{name.replace('_', '-')}": text
        for name, text in keywords.items()
    }


def backend(name="a", address=None, target_port=8080, /, **annotations):
    endpoint = address or ADDRESSES[name]
    return m.backend(name, endpoint, target_port=target_port, annotations=annotated(annotations))


def ingress(name="web", path="/", path_type="Prefix", *, to="a", port=80, host=HOST, tls=None, **annotations):
    manifest = m.ingress(name, to, host, path, path_type, port, tls, annotations=annotated(annotations))
    if isinstance(port, str):
        manifest["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"] = {"name": port}
    return manifest


def regex_ingress(name, pattern, **options):
    return ingress(name, "/~" + pattern, "ImplementationSpecific", **options)


def plugin(name, type, config=None, **fields):
    return m.resource(f"{KONG}/v1", "KongPlugin", name, plugin=type, **_config(config), **fields)


def cluster_plugin(name, type, config=None, *, is_global=False, **fields):
    fields = {"labels": {"global": "true"} if is_global else None, "annotations": OUR_CLASS, **fields}
    return m.resource(f"{KONG}/v1", "KongClusterPlugin", name, plugin=type, **_config(config), **fields)


def stamp(value):
    """The config of a request-transformer that the backend can see the work of."""
    return {"add": {"headers": [f"X-Stamp:{value}"]}}


def from_secret(name, key, **more):
    return {"secretKeyRef": {"name": name, "key": key, **more}}


def consumer(name, *credentials, plugins=None, **fields):
    annotations = OUR_CLASS | ({"konghq.com/plugins": plugins} if plugins else {})
    fields = {"username": name, "credentials": list(credentials), **fields}
    return m.resource(f"{KONG}/v1", "KongConsumer", name, annotations=annotations, **fields)


def credential(secret_name, type, /, **data):
    return m.secret(secret_name, data, labels={"konghq.com/credential": type})


def upstream_policy(name, **spec):
    return m.resource(f"{KONG}/v1beta1", "KongUpstreamPolicy", name, spec=spec)


def vault(name, prefix, config=None):
    spec = {"backend": "env", "prefix": prefix, **_config(config)}
    return m.resource(f"{KONG}/v1alpha1", "KongVault", name, annotations=OUR_CLASS, spec=spec)


def plugin_grant(namespace, from_kind, from_group, from_namespace):
    spec = {
        "from": [{"group": from_group, "kind": from_kind, "namespace": from_namespace}],
        "to": [{"group": KONG, "kind": "KongPlugin"}],
    }
    return m.resource("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", "plugins", namespace, spec=spec)


def older(manifest):
    return {**manifest, "metadata": {**manifest["metadata"], "creationTimestamp": "2020-01-01T00:00:00Z"}}


def _config(config):
    return {} if config is None else {"config": config}


def tcp_ingress(plugins):
    spec = {"rules": [{"port": 9000, "backend": {"serviceName": "a", "servicePort": 80}}]}
    annotations = OUR_CLASS | {"konghq.com/plugins": plugins}
    return m.resource(f"{KONG}/v1beta1", "TCPIngress", "web", annotations=annotations, spec=spec)
