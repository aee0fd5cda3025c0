"""Settings, as the history and the rollouts take them."""

from controlplane.cli import wiring
from controlplane.cli.settings import Settings
from controlplane.history.log import Limits
from controlplane.history.redis_options import RedisOptions
from controlplane.kube.client import Api
from controlplane.resources.base import Key
from controlplane.rollout.configmaps import ConfigMaps
from controlplane.rollout.options import Query, RolloutOptions
from controlplane.rollout.revisions import Revisions
from controlplane.runtime.plane import Plane


def revisions_of(settings: Settings, plane: Plane, api: Api) -> Revisions:
    namespace = wiring.own_namespace(settings)
    return Revisions(
        plane,
        ConfigMaps(api, Key("ConfigMap", namespace, f"{settings.election_id}-serving")),
        _rollout_options(settings),
        Limits(settings.history_revisions, settings.history_mebibytes * 2**20),
        _redis_options(settings, namespace),
    )


def _rollout_options(settings: Settings) -> RolloutOptions:
    query = None
    if url := settings.rollout_prometheus_url:
        query = Query(url, settings.rollout_query, settings.rollout_query_min, settings.rollout_query_max)
    return RolloutOptions(settings.rollout_steps, settings.rollout_pause, settings.rollout_timeout, query)


def _redis_options(settings: Settings, namespace: str) -> RedisOptions | None:
    if not settings.redis_url:
        return None
    return RedisOptions(
        settings.redis_url,
        settings.redis_key_prefix or f"fleetgate:{namespace}:{settings.election_id}",
        password_file=settings.redis_password_file,
        sentinel_password_file=settings.redis_sentinel_password_file,
        ca_file=settings.redis_ca_cert_file,
        cert_file=settings.redis_tls_client_cert_file,
        key_file=settings.redis_tls_client_key_file,
    )
