"""Ingresses that ask for the same requests. The older one gets them, and the other is told."""

from collections.abc import Hashable, Iterator

from controlplane.resources.base import Key
from controlplane.resources.networking import Ingress, IngressPath
from controlplane.translate.annotations import matching_annotations
from controlplane.translate.classes import has_our_class
from controlplane.translate.view import Index, View

Holder = tuple[tuple[str, str, str], Key]


def is_ours(view: View, ingress: Ingress) -> bool:
    return has_our_class(view, ingress, ingress.spec.ingress_class_name)


def older_with_path(view: View, ingress: Ingress, host: str, path: IngressPath) -> Key | None:
    claim = _claim(ingress, host, path)
    if len(view.keys(_CLAIMS, claim)) < 2:
        return None
    return _older(view.derive(_oldest, claim), ingress)


def older_with_default_backend(view: View, ingress: Ingress) -> Key | None:
    return _older(view.derive(_oldest, None), ingress)


def _older(holder: Holder | None, ingress: Ingress) -> Key | None:
    return holder[1] if holder and holder[0] < ingress.seniority else None


def _oldest(view: View, claim: Hashable) -> Holder | None:
    return next(((each.seniority, each.key) for each in view.select(_CLAIMS, claim)), None)


def _claim(ingress: Ingress, host: str, path: IngressPath) -> Hashable:
    text = path.path.rstrip("/") if path.path_type == "Prefix" or path.path == "/" else path.path
    exact = path.path_type == "Exact"
    return host, text, path.path_type if text or exact else "Prefix", matching_annotations(ingress)


def _claims(view: View, ingress: Ingress) -> Iterator[Hashable]:
    if not is_ours(view, ingress):
        return
    if ingress.spec.default_backend:
        yield None
    for rule in ingress.spec.rules:
        for path in rule.http.paths if rule.http else ():
            yield _claim(ingress, rule.host, path)


_CLAIMS = Index(Ingress, _claims)
