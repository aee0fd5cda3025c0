"""Which version of each custom kind the cluster serves, if any."""

import asyncio
from collections.abc import Sequence

from controlplane.kube.answers import Groups, Resources, expect
from controlplane.kube.client import Api, ApiError
from controlplane.resources.kinds import Kind

DISCOVERY_TIMEOUT = 10.0


def group_version(kind: Kind, version: str) -> str:
    return f"{kind.group}/{version}" if kind.group else version


def collection_path(kind: Kind, version: str, namespace: str = "") -> str:
    root = f"/apis/{kind.group}" if kind.group else "/api"
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{root}/{version}{scope}/{kind.plural}"


async def served_versions(api: Api, kinds: Sequence[Kind]) -> dict[str, str]:
    """The best served version by kind. A kind is left out only if it is known to be absent; doubt raises."""
    index = expect(Groups, await api.request("GET", "/apis", timeout=DISCOVERY_TIMEOUT))
    listed = {version["groupVersion"] for group in index["groups"] for version in group["versions"]}
    names = sorted(
        {group_version(kind, version) for kind in kinds if kind.custom for version in kind.versions}
    )
    answers = await asyncio.gather(
        *(_plurals(api, name, name in listed) for name in names), return_exceptions=True
    )
    plurals: dict[str, set[str]] = {}
    for name, answer in zip(names, answers, strict=True):
        if isinstance(answer, BaseException):
            raise answer
        plurals[name] = answer
    served = {}
    for kind in kinds:
        for version in kind.versions:
            if not kind.custom or kind.plural in plurals[group_version(kind, version)]:
                served[kind.kind] = version
                break
    return served


async def _plurals(api: Api, name: str, listed: bool) -> set[str]:
    try:
        reply = await api.request("GET", f"/apis/{name}", timeout=DISCOVERY_TIMEOUT)
    except ApiError as error:
        # An API server that is starting fills its index and its groups apart, so both must say "absent".
        if error.status == 404 and not listed:
            return set()
        raise
    return {resource["name"] for resource in expect(Resources, reply)["resources"] or ()}
