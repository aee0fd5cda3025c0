"""A kubeconfig's context, read as kubectl reads it, and a client for its API server."""

import logging
import os
from collections.abc import Generator, Sequence
from logging.handlers import BufferingHandler
from typing import Any
from urllib.parse import quote

import httpx
import yaml
from grpc import StatusCode
from kubernetes.client import Configuration
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from controlplane.admin.address import Address
from controlplane.admin.relay_protocol import CallFailed
from controlplane.kube.credentials import tls_context


class KubeContext:
    def __init__(self, files: Sequence[str], name: str | None) -> None:
        self._files = os.pathsep.join(files)
        try:
            merger = KubeConfigMerger(self._files)
            # The library takes the last file's current context, and kubectl the first's.
            current = (each.get("current-context") for each in merger.config_files.values())
            self.name: str = name or next(filter(None, current), "")
            if not merger.config["contexts"].get_with_name(self.name, safe=True):
                lack = f"no context {self.name!r}" if self.name else "no current context: give --context"
                raise self._mistake(f"has {lack}")
            self._loader = KubeConfigLoader(
                merger.config, self.name, config_base_path=None, config_persister=merger.save_changes
            )
            context = self._loader.current_context["context"]
            cluster = merger.config["clusters"].get_with_name(context["cluster"])["cluster"]
            self._proxy: str | None = cluster.safe_get("proxy-url")
            self.namespace: str = context.get("namespace") or "default"
            user = merger.config["users"].get_with_name(context.get("user"), safe=True)
            self._impersonation = _impersonation((user.value.get("user") if user else None) or {})
        except OSError as error:
            raise self._mistake(f"cannot be read: {error.strerror}") from None
        except (ConfigException, yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError):
            # These errors quote the file, which holds keys.
            raise self._mistake("is not well formed") from None

    def client(self) -> httpx.Client:
        """Runs the credential plugin, if there is one."""
        configuration = Configuration()
        # The library only logs a plugin's failure, and would go on as nobody.
        complaints = BufferingHandler(capacity=100)
        complaints.setLevel(logging.ERROR)
        logging.root.addHandler(complaints)
        try:
            self._loader.load_and_set(configuration)
            tls, server = tls_context(configuration), httpx.URL(configuration.host)
        except (ConfigException, OSError, ValueError, httpx.InvalidURL):
            raise self._mistake(f"has a bad address, certificate, key or token for {self.name!r}") from None
        finally:
            logging.root.removeHandler(complaints)
        if complaints.buffer:
            cause = complaints.buffer[0].getMessage().rstrip(".")
            message = f"The credential plugin of the context {self.name!r} failed: {cause}."
            raise CallFailed(StatusCode.UNAUTHENTICATED, message)
        try:
            return httpx.Client(
                base_url=server,
                verify=tls,
                auth=_Identity(configuration),
                headers=self._impersonation,
                proxy=self._proxy,
                trust_env=not Address(server.host, 0).is_loopback,  # As in Go.
            )
        except (ImportError, ValueError, httpx.InvalidURL):
            message = "The kubeconfig's proxy-url, or HTTPS_PROXY, must be an http:// or https:// URL."
            raise CallFailed(StatusCode.INVALID_ARGUMENT, message) from None

    def _mistake(self, fault: str) -> CallFailed:
        return CallFailed(StatusCode.INVALID_ARGUMENT, f"The kubeconfig {self._files} {fault}.")


class _Identity(httpx.Auth):
    def __init__(self, configuration: Any) -> None:
        self._configuration = configuration

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        # This runs a credential plugin again once its token has expired.
        if token := self._configuration.get_api_key_with_prefix("BearerToken"):
            request.headers["Authorization"] = token.strip()
        if name := self._configuration.tls_server_name:
            request.extensions["sni_hostname"] = name
        yield request


def _impersonation(user: dict[str, Any]) -> list[tuple[bytes, bytes]]:
    """The library ignores these, which would give a context more rights than it has with kubectl."""
    extra = user.get("as-user-extra") or {}
    headers = [
        ("Impersonate-User", user.get("as")),
        ("Impersonate-Uid", user.get("as-uid")),
        *(("Impersonate-Group", group) for group in user.get("as-groups") or ()),
        *((f"Impersonate-Extra-{quote(name, safe='')}", each) for name in extra for each in extra[name]),
    ]
    return [(name.encode(), str(value).encode()) for name, value in headers if value]
