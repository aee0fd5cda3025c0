"""The CRDs to install: upstream's from a folder, else stand-ins that accept anything."""

import os
from pathlib import Path

from tests.support.sandbox.manifests import documents

FOLDER_VARIABLE = "FLEETGATE_CRDS"


def upstream_folder():
    folder = os.environ.get(FOLDER_VARIABLE)
    return Path(folder) if folder else None


def definitions(folder):
    """Return a CRD for each custom kind, by kind."""
    from controlplane.resources.kinds import KINDS

    found = {kind.kind: _stand_in(kind) for kind in KINDS if kind.custom}
    return found | _read(folder) if folder else found


def _read(folder):
    found = {
        document["spec"]["names"]["kind"]: document
        for document in documents(sorted(folder.rglob("*.yaml")))
        if document.get("kind") == "CustomResourceDefinition"
    }
    if not found:
        raise ValueError(f"{FOLDER_VARIABLE}: there is no CRD in any .yaml file under {folder}")
    return {kind: {**crd, "status": None} for kind, crd in found.items()}


def _stand_in(kind):
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{kind.plural}.{kind.group}",
            # The API server demands this of every group under k8s.io.
            "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"},
        },
        "spec": {
            "group": kind.group,
            "names": {"kind": kind.kind, "plural": kind.plural},
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": version == kind.versions[0],
                    "schema": {"openAPIV3Schema": anything},
                    "subresources": {"status": {}} if kind.has_status else {},
                }
                for version in kind.versions
            ],
        },
    }
