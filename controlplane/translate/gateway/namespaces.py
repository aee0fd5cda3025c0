"""Which namespaces a Gateway lets routes and ListenerSets come from."""

from controlplane.resources.core import Namespace
from controlplane.resources.gateway import Namespaces
from controlplane.translate.core.view import View


def admits(view: View, allowed: Namespaces, own: str, other: str) -> bool:
    if allowed.from_ != "Selector":
        return allowed.from_ == "All" or (allowed.from_ == "Same" and own == other)
    namespace = view.get(Namespace, "", other)
    # The API server adds this label; a file does not have it.
    labels = {"kubernetes.io/metadata.name": other} | (namespace.metadata.labels if namespace else {})
    return allowed.selector is not None and allowed.selector.selects(labels)
