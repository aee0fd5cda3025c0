"""Kong's custom resources."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from controlplane.resources.base import Frozen, Items, Resource

# Deeper than translation accepts, and shallow enough to compare, digest and store.
KEPT_DEPTH = 48


def _cut(value: Any, depth: int = KEPT_DEPTH) -> Any:
    if isinstance(value, dict):
        return {name: _cut(each, depth - 1) for name, each in value.items()} if depth else None
    if isinstance(value, list):
        return [_cut(each, depth - 1) for each in value] if depth else None
    return value


FreeForm = Annotated[dict[str, Any], AfterValidator(_cut)]


class SecretKeyRef(Frozen):
    name: str
    key: str
    namespace: str = ""  # Read for a KongClusterPlugin only.


class ConfigSource(Frozen):
    secret_key_ref: SecretKeyRef


class ConfigPatch(Frozen):
    path: str
    value_from: ConfigSource


class PluginResource(Resource):
    plugin: str
    config: FreeForm | None = None
    config_from: ConfigSource | None = None
    config_patches: Items[ConfigPatch] = ()
    disabled: bool = False
    protocols: Items[str] = ()
    instance_name: str = Field("", alias="instance_name")
    ordering: FreeForm | None = None


class KongPlugin(PluginResource):
    pass


class KongClusterPlugin(PluginResource):
    pass


class ControlPlaneRef(Frozen):
    type: str = "kic"


class AssignableSpec(Frozen):
    control_plane_ref: ControlPlaneRef = ControlPlaneRef()


class Assignable(Resource):
    """A kind whose objects may be meant for another control plane, such as Konnect."""

    spec: AssignableSpec = AssignableSpec()


class KongConsumer(Assignable):
    username: str = ""
    custom_id: str = Field("", alias="custom_id")
    credentials: Items[str] = ()
    consumer_groups: Items[str] = ()


class HashSource(Frozen):
    input: str | None = None
    header: str | None = None
    cookie: str | None = None
    cookie_path: str | None = None
    query_arg: str | None = None
    uri_capture: str | None = None


class HealthThresholds(Frozen):
    http_statuses: tuple[int, ...] | None = None
    interval: int | None = None
    successes: int | None = None
    http_failures: int | None = None
    tcp_failures: int | None = None
    timeouts: int | None = None


class PassiveHealthcheck(Frozen):
    type: str | None = None
    healthy: HealthThresholds | None = None
    unhealthy: HealthThresholds | None = None


class ActiveHealthcheck(PassiveHealthcheck):
    concurrency: int | None = None
    headers: dict[str, tuple[str, ...]] | None = None
    http_path: str | None = None
    https_sni: str | None = None
    https_verify_certificate: bool | None = None
    timeout: int | None = None


class Healthchecks(Frozen):
    """The attributes here and in its parts are named as Kong's fields are."""

    active: ActiveHealthcheck | None = None
    passive: PassiveHealthcheck | None = None
    threshold: int | None = None


class StickySessions(Frozen):
    cookie: str
    cookie_path: str = "/"


class UpstreamPolicySpec(Frozen):
    algorithm: str | None = None
    slots: int | None = None
    hash_on: HashSource | None = None
    hash_on_fallback: HashSource | None = None
    healthchecks: Healthchecks | None = None
    sticky_sessions: StickySessions | None = None


class KongUpstreamPolicy(Resource):
    spec: UpstreamPolicySpec = UpstreamPolicySpec()


class VaultSpec(AssignableSpec):
    backend: str
    prefix: str
    description: str = ""
    config: FreeForm | None = None


class KongVault(Assignable):
    spec: VaultSpec


class ClassParametersSpec(Frozen):
    service_upstream: bool = False
    enable_legacy_regex_detection: bool = False


class IngressClassParameters(Resource):
    spec: ClassParametersSpec = ClassParametersSpec()


class KongConsumerGroup(Assignable):
    pass


class CustomEntitySpec(Frozen):
    controller_name: str = ""


class KongCustomEntity(Resource):
    spec: CustomEntitySpec = CustomEntitySpec()


class KongIngress(Resource):
    pass


class KongLicense(Resource):
    enabled: bool = True
