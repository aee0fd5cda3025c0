"""Small Kong configs as another controller would write them, and how two of them compare."""

import json

from controlplane.model.dialect import Dialect
from controlplane.proxies.comparison import Comparison
from controlplane.proxies.kong.answers.reader import KongReader

ROUTERS = ("traditional", "traditional_compatible", "expressions")


def tags(name, kind="Ingress", namespace="default"):
    return [f"k8s-name:{name}", f"k8s-namespace:{namespace}", f"k8s-kind:{kind}"]


def plugin(name="key-auth", owner="guard", **config):
    return {"name": name, "config": config, "tags": tags(owner, "KongPlugin")}


def route(name, *paths, plugins=(), owner=None, **fields):
    match = {"paths": paths} if paths else {}
    own = {"name": name, "strip_path": False, "preserve_host": True, "tags": tags(owner or name)}
    return own | match | {"plugins": plugins} | fields


def config(*routes, service=None, **sections):
    web = {"name": "web", "host": "web.default.svc", "routes": routes} | (service or {})
    return {"_format_version": "3.0", "services": [web], **sections}


def steps(before, after, router, into):
    held = KongReader().load(json.dumps(before).encode())
    return held.compare(json.dumps(after).encode(), Dialect("kong", router, (3, 9)), {}, into)


def compared(before, after, router="traditional_compatible"):
    list(steps(before, after, router, comparison := Comparison()))
    return comparison


def changes(before, after, router="traditional_compatible"):
    """By aspect, the first of each."""
    return {each.aspect: each for each in reversed(compared(before, after, router).changes)}
