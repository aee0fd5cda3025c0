"""The filters of an HTTPRoute, and backendRefs that have some."""


def backend_ref(name, weight=1, *filters):
    return {"name": name, "port": 80, "weight": weight, "filters": list(filters)}


def request_headers(**changes):
    return {"type": "RequestHeaderModifier", "requestHeaderModifier": _modifier(changes)}


def response_headers(**changes):
    return {"type": "ResponseHeaderModifier", "responseHeaderModifier": _modifier(changes)}


def _modifier(changes):
    return {
        step: given if step == "remove" else [{"name": name, "value": value} for name, value in given.items()]
        for step, given in changes.items()
    }


def new_prefix(prefix, **fields):
    path = {"type": "ReplacePrefixMatch", "replacePrefixMatch": prefix}
    return {"type": "URLRewrite", "urlRewrite": {"path": path, **fields}}


def mirror(name, **fields):
    return {"type": "RequestMirror", "requestMirror": {"backendRef": {"name": name, "port": 80}, **fields}}


def under(*prefixes):
    return [{"path": {"type": "PathPrefix", "value": prefix}} for prefix in prefixes]
