"""Finds Fleetgate in a cluster, by the objects that its chart makes for the commands."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import httpx
from grpc import StatusCode

from controlplane.admin.relay_protocol import CallFailed

# On its Services. The value is the name that theirs, and its service accounts', begin with.
LABEL = "fleetgate.io/commands"
API_TIMEOUT = 10.0

_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_CODES = {401: StatusCode.UNAUTHENTICATED, 403: StatusCode.PERMISSION_DENIED}


class Installation(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def proxy_path(self, *, ready_only: bool) -> str:
        service = f"{self.name}-commands" if ready_only else f"{self.name}-commands-any"
        return f"/api/v1/namespaces/{self.namespace}/services/https:{service}:relay/proxy"

    def token_path(self, role: str) -> str:
        return f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{self.name}-{role}/token"


def find(api: httpx.Client, asked: str | None, likely: Sequence[str]) -> Installation:
    """`asked` is NAMESPACE[/NAME]. Without it, the `likely` namespaces are tried, and then all."""
    if asked is None:
        for namespace in filter(_NAME.fullmatch, dict.fromkeys(likely)):
            if found := _listed(api, namespace, or_nothing=True):
                return _only(found)
        try:
            return _only(_listed(api, ""))
        except CallFailed as error:
            if error.code() is not StatusCode.PERMISSION_DENIED:
                raise
            message = (
                f"No Fleetgate was found in the namespace {likely[0]}, and you may not list the Services of "
                "all. Say where it is with --installation NAMESPACE, or FLEETGATE_INSTALLATION."
            )
            raise CallFailed(error.code(), message) from None
    parts = asked.split("/")
    if len(parts) > 2 or not all(map(_NAME.fullmatch, parts)):
        raise CallFailed(StatusCode.INVALID_ARGUMENT, f"--installation: {asked!r} is not NAMESPACE[/NAME].")
    return Installation(*parts) if len(parts) == 2 else _only(_listed(api, asked), f"the namespace {asked}")


def _listed(api: httpx.Client, namespace: str, *, or_nothing: bool = False) -> list[Installation]:
    path = f"/api/v1/namespaces/{namespace}/services" if namespace else "/api/v1/services"
    try:
        services = [it["metadata"] for it in ask(api, "GET", path, params={"labelSelector": LABEL})["items"]]
    except CallFailed as error:
        if or_nothing and error.code() is StatusCode.PERMISSION_DENIED:
            return []
        raise
    found = {Installation(each["namespace"], each["labels"][LABEL]) for each in services}
    return sorted(each for each in found if _NAME.fullmatch(each.name))


def _only(found: list[Installation], where: str = "this cluster") -> Installation:
    if len(found) > 1:
        message = f"Choose a Fleetgate with --installation: {', '.join(map(str, found))}."
        raise CallFailed(StatusCode.INVALID_ARGUMENT, message)
    if not found:
        message = (
            f"No Fleetgate in {where} takes commands through the API server: no Service has the label "
            f"{LABEL}. Set the chart's commands.enabled, or use `kubectl port-forward` to port 10257."
        )
        raise CallFailed(StatusCode.UNAVAILABLE, message)
    return found[0]


def ask(api: httpx.Client, method: str, path: str, **arguments: Any) -> Any:
    try:
        response = api.request(method, path, timeout=API_TIMEOUT, **arguments)
        if not response.is_success:
            raise refusal(response)
        return response.json()
    except httpx.HTTPError as error:
        raise unreachable(api, error) from None
    except ValueError:
        raise CallFailed(
            StatusCode.UNAVAILABLE, f"What answers at {api.base_url} is no API server."
        ) from None


def refusal(response: httpx.Response) -> CallFailed:
    said = f"{response.status_code} {response.reason_phrase}"
    with suppress(ValueError, LookupError, TypeError):
        said = str(response.json()["message"])
    code = _CODES.get(response.status_code, StatusCode.UNAVAILABLE)
    return CallFailed(code, f"The API server says: {said.rstrip('.')}.")


def unreachable(api: httpx.Client, error: httpx.HTTPError) -> CallFailed:
    # An error about what we tried to send would quote it, token and all.
    cause = "the credentials cannot be sent" if isinstance(error, httpx.LocalProtocolError) else str(error)
    return CallFailed(StatusCode.UNAVAILABLE, f"No answer through the API server at {api.base_url}: {cause}.")
