"""A Kong config in one form, whether it was declared flat or nested, or listed by the Admin API."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeVar
from urllib.parse import urlsplit

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from controlplane.proxies.comparison import UnreadableConfig
from controlplane.proxies.kong.render.entities import CREDENTIAL_SECTIONS
from controlplane.proxies.kong.render.identity import tagged_object
from controlplane.resources.base import Key
from controlplane.resources.kinds import describe

STREAM_PROTOCOLS = frozenset({"tcp", "udp", "tls", "tls_passthrough"})
_OUR_ROUTES = "fleetgate-"
# For each section, the field by which those that may be nested in it refer to it.
_NESTED = {
    "services": ("service", ("routes", "plugins")),
    "routes": ("route", ("plugins",)),
    "consumers": ("consumer", ("plugins", *CREDENTIAL_SECTIONS.values())),
    "upstreams": ("upstream", ("targets",)),
    "certificates": ("certificate", ("snis",)),
}
_REFERENCES = {field: section for section, (field, _) in _NESTED.items()}
_REFERENCES["client_certificate"] = "certificates"


class Entity(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True, defer_build=True)

    id: str
    name: str = ""
    owner: Key | None = None

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other

    def __repr_args__(self) -> Any:
        return [("id", self.id)]  # Other fields may hold secrets.


class Peer(BaseModel):
    ip: str = ""
    port: int = 0


class Route(Entity):
    service: str | None = None
    protocols: tuple[str, ...] = ("http", "https")
    expression: str = ""
    priority: int = 0
    hosts: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    headers: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    snis: tuple[str, ...] = ()
    sources: tuple[Peer, ...] = ()
    destinations: tuple[Peer, ...] = ()
    regex_priority: int = 0
    created_at: int | None = None
    strip_path: bool = True
    preserve_host: bool = False
    path_handling: str = "v0"
    https_redirect_status_code: int = 426

    @property
    def is_stream(self) -> bool:
        return self.protocols[0] in STREAM_PROTOCOLS

    @property
    def is_grpc(self) -> bool:
        return "grpc" in self.protocols or "grpcs" in self.protocols

    @property
    def strips_path(self) -> bool:
        return self.strip_path and not self.is_grpc

    @property
    def is_fleetgates(self) -> bool:
        """Such as the beacon, which no object asked for."""
        return self.owner is None and self.name.startswith(_OUR_ROUTES)


class Service(Entity):
    enabled: bool = True
    protocol: str = "http"
    host: str = ""
    port: int = 80
    path: str = "/"
    connect_timeout: int = 60_000
    read_timeout: int = 60_000
    write_timeout: int = 60_000
    retries: int = 5
    tls_verify: bool | None = None
    tls_verify_depth: int | None = None
    ca_certificates: tuple[str, ...] = ()
    client_certificate: str | None = None


class Plugin(Entity):
    enabled: bool = True
    route: str | None = None
    service: str | None = None
    consumer: str | None = None
    protocols: tuple[str, ...] = ()
    config: dict[str, Any] = Field(default_factory=dict)


class Upstream(Entity):
    host_header: str = ""


class Target(Entity):
    upstream: str
    target: str
    weight: int = 100


class Consumer(Entity):
    username: str = ""
    custom_id: str = ""

    @property
    def label(self) -> str:
        return self.username or self.custom_id


class Credential(Entity):
    consumer: str
    key: str = ""
    username: str = ""
    password: str = ""
    secret: str = ""
    group: str = ""
    algorithm: str = "HS256"
    rsa_public_key: str = ""
    client_id: str = ""
    client_secret: str = ""
    hash_secret: bool = False


class Certificate(Entity):
    cert: str = ""


class Sni(Entity):
    certificate: str


class Vault(Entity):
    prefix: str = ""


E = TypeVar("E", bound=Entity)


class KongConfig:
    def __init__(self) -> None:
        """It is empty until `read` is exhausted."""
        self.routes: dict[str, Route] = {}
        self.services: dict[str, Service] = {}
        self.plugins: dict[str, Plugin] = {}
        self.upstreams: dict[str, Upstream] = {}
        self.targets: dict[str, Target] = {}
        self.consumers: dict[str, Consumer] = {}
        self.credentials: dict[str, dict[str, Credential]] = {name: {} for name in CREDENTIAL_SECTIONS}
        self.certificates: dict[str, Certificate] = {}
        self.ca_certificates: dict[str, Certificate] = {}
        self.snis: dict[str, Sni] = {}
        self.vaults: dict[str, Vault] = {}
        self.has_hashed_passwords = False
        self.has_endpoints = True
        self._digest = 0
        self._ids: dict[tuple[str, str], str] = {}  # By section, and id or name.

    @property
    def digest(self) -> str:
        return f"{self._digest:x}"

    def read(self, document: Any) -> Iterator[None]:
        """Raises `UnreadableConfig`."""
        if not isinstance(document, dict) or "_format_version" not in document:
            raise UnreadableConfig("it is not a Kong config, which has a _format_version")
        self.has_hashed_passwords = document.get("_transform") is False
        tables: dict[str, tuple[type[Entity], dict[str, Any]]] = {
            "routes": (Route, self.routes),
            "services": (Service, self.services),
            "plugins": (Plugin, self.plugins),
            "upstreams": (Upstream, self.upstreams),
            "targets": (Target, self.targets),
            "consumers": (Consumer, self.consumers),
            "certificates": (Certificate, self.certificates),
            "ca_certificates": (Certificate, self.ca_certificates),
            "snis": (Sni, self.snis),
            "vaults": (Vault, self.vaults),
            **{
                section: (Credential, self.credentials[name]) for name, section in CREDENTIAL_SECTIONS.items()
            },
        }
        flat: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        for section in tables:
            yield from self._flatten(section, document.get(section), {}, flat)
        for section, (model, table) in tables.items():
            for fields in flat[section]:
                entity = self._entity(section, model, fields)
                table[entity.id] = entity
                # KIC leaves some of the plugins that it generates untagged.
                if isinstance(entity, Plugin) and not entity.owner:
                    place = self.routes.get(entity.route or "") or self.services.get(entity.service or "")
                    entity.owner = place.owner if place else None
                yield

    def _flatten(
        self, section: str, listed: Any, parent: dict[str, str], flat: dict[str, list[dict[str, Any]]]
    ) -> Iterator[None]:
        if listed and not isinstance(listed, list):
            raise UnreadableConfig(f"its {section} are not a list")
        reference, children = _NESTED.get(section, ("", ()))
        for written in listed or ():
            if section == "snis" and isinstance(written, str):
                written = {"name": written}
            if not isinstance(written, dict):
                raise UnreadableConfig(f"one of its {section} is not an object")
            # Lua has one empty table, and it means what leaving the field out does.
            fields = {name: value for name, value in written.items() if value not in (None, [], {})} | parent
            fields.setdefault("id", f"{section}/{len(flat[section])}")
            flat[section].append(fields)
            for name in ("name", "username", "id") if children else ():
                self._ids[section, str(fields.get(name))] = fields["id"]
            for child in children:
                yield from self._flatten(child, fields.pop(child, None), {reference: fields["id"]}, flat)
            yield

    def _entity(self, section: str, model: type[E], fields: dict[str, Any]) -> E:
        # A credential's name comes from a Secret.
        label = (
            f"{section.removesuffix('s')} {(model is not Credential and fields.get('name')) or fields['id']}"
        )
        for name in _REFERENCES.keys() & fields.keys():
            value = fields[name]
            value = (
                value.get("id") or value.get("name") or value.get("username")
                if isinstance(value, dict)
                else value
            )
            if (found := self._ids.get((_REFERENCES[name], str(value)))) is None:
                raise UnreadableConfig(f"{label} names a {name} that is not there")
            fields[name] = found
        # Kong stamps both when it loads an entity that has neither, and that sets no order.
        if isinstance(loaded := fields.pop("updated_at", None), int) and fields.get("created_at") in (
            loaded - 1, loaded, loaded + 1,
        ):  # fmt: skip
            del fields["created_at"]
        try:
            # The Admin API may list tags in any order.
            tags = sorted(fields.get("tags", ()), key=lambda tag: tag.startswith("k8s-kind:"))
            entity = model.model_validate(
                fields | _of_url(fields.get("url")) | {"owner": tagged_object(tags)}
            )
        except ValidationError as error:
            raise UnreadableConfig(f"{label}: {describe(error)}") from None
        except (AttributeError, TypeError, ValueError):
            raise UnreadableConfig(f"{label}: its tags or its URL are malformed") from None
        # Kong makes up the ids of the rest, and nothing refers to them.
        content = entity.model_dump(exclude=set() if section in _NESTED else {"id"})
        text = orjson.dumps(content, default=tuple, option=orjson.OPT_SORT_KEYS)
        self._digest += int.from_bytes(hashlib.sha256(text).digest())
        return entity


def _of_url(url: str | None) -> dict[str, Any]:
    if not url:
        return {}
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme in ("https", "grpcs") else 80)
    return {"protocol": parts.scheme, "host": parts.hostname, "port": port, "path": parts.path or "/"}
