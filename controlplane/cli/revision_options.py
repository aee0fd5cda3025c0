"""Settings, as the history and the rollouts take them."""

from controlplane.cli import wiring
from controlplane.cli.settings import Settings
from controlplane.history.log import Limits
from controlplane.history.redis_options import RedisOptions
from controlplane.rollout.options import Query, RolloutOptions


def history_limits(settings: Settings) -> Limits:
    return Limits(settings.history_revisions, settings.history_mebibytes * 2**20)


def rollout_options(settings: Settings) -> RolloutOptions:
    query = None
    if url := settings.rollout_prometheus_url:
        query = Query(url, settings.rollout_query, settings.rollout_query_min, settings.rollout_query_max)
    return RolloutOptions(settings.rollout_steps, settings.rollout_pause, settings.rollout_timeout, query)


def redis_options(settings: Settings) -> RedisOptions | None:
    if not settings.redis_url:
        return None
    return RedisOptions(
        settings.redis_url,
        settings.redis_key_prefix or f"fleetgate:{wiring.own_namespace(settings)}:{settings.election_id}",
        password_file=settings.redis_password_file,
        sentinel_password_file=settings.redis_sentinel_password_file,
        ca_file=settings.redis_ca_cert_file,
        cert_file=settings.redis_tls_client_cert_file,
        key_file=settings.redis_tls_client_key_file,
    )
