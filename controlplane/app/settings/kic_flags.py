"""KIC's flags and feature gates that Fleetgate has no use for."""

from typing import NamedTuple

from controlplane.app.settings.syntax import BOOLEAN, DURATION, TEXT, Syntax


class Unused(NamedTuple):
    syntax: Syntax
    reason: str
    # Whether going on without it would change behaviour. It is then an error if true or not empty.
    refused: bool = False


_NO_KONNECT = "Fleetgate does not connect to Konnect"
_NO_DATABASE = "it is for database mode, and Fleetgate drives DB-less proxies only"
_NO_WAITING = "Fleetgate waits for proxies as long as it takes"
_NO_DIAGNOSTICS = "there is no diagnostics server; `fleetgate config` prints the config"
_LAST_ACCEPTED = "a broken edit always leaves the last accepted version serving"
_DRIFT = "a proxy whose config has drifted is always repaired"
_NO_FACADES = "KongServiceFacades are not served"

UNUSED_FLAGS = {
    "konnect-sync-enabled": Unused(BOOLEAN, _NO_KONNECT, refused=True),
    "konnect-licensing-enabled": Unused(BOOLEAN, _NO_KONNECT, refused=True),
    "kong-workspace": Unused(TEXT, "workspaces need Kong Enterprise with a database", refused=True),
    "skip-ca-certificates": Unused(BOOLEAN, _NO_DATABASE, refused=True),
    "anonymous-reports": Unused(BOOLEAN, "Fleetgate sends no reports"),
    "cache-sync-timeout": Unused(DURATION, "Fleetgate waits for a whole view; /readyz says what it lacks"),
    "diagnostic-server-port": Unused(TEXT, _NO_DIAGNOSTICS),
    "dump-config": Unused(BOOLEAN, _NO_DIAGNOSTICS),
    "dump-sensitive-config": Unused(BOOLEAN, "Secret values go to the proxies and nowhere else"),
    "enable-controller-kong-service-facade": Unused(BOOLEAN, _NO_FACADES),
    "enable-reverse-sync": Unused(BOOLEAN, _DRIFT),
    "gateway-discovery-dns-strategy": Unused(TEXT, "proxies are reached by their addresses"),
    "gateway-discovery-readiness-check-interval": Unused(DURATION, "polling follows the size of the fleet"),
    "init-cache-sync-duration": Unused(DURATION, "the first push waits for a whole view, not for a time"),
    "kong-admin-concurrency": Unused(TEXT, _NO_DATABASE),
    "kong-admin-filter-tag": Unused(TEXT, _NO_DATABASE),
    "kong-admin-init-retries": Unused(TEXT, _NO_WAITING),
    "kong-admin-init-retry-delay": Unused(DURATION, _NO_WAITING),
    "profiling": Unused(BOOLEAN, "Go's profiler does not apply"),
    "proxy-sync-seconds": Unused(TEXT, "a change is pushed when it happens"),
    "sync-period": Unused(DURATION, "watches are kept current without a periodic resync"),
    "update-status-on-shutdown": Unused(BOOLEAN, "status is never cleared on shutdown"),
    "update-status-queue-buffer-size": Unused(TEXT, "the queue holds each object once, and drops none"),
    "use-last-valid-config-for-fallback": Unused(BOOLEAN, _LAST_ACCEPTED),
    **{
        f"konnect-{name}": Unused(BOOLEAN, _NO_KONNECT)
        for name in ("disable-consumers-sync", "license-storage-enabled")
    },
    **{
        f"konnect-{name}": Unused(TEXT, _NO_KONNECT)
        for name in (
            "address",
            "config-sync-concurrency",
            "control-plane-id",
            "initial-license-polling-period",
            "license-polling-period",
            "refresh-node-period",
            "runtime-group-id",
            "tls-client-cert",
            "tls-client-cert-file",
            "tls-client-key",
            "tls-client-key-file",
            "upload-config-period",
        )
    },
}

GATES = {"RewriteURIs": "Honour the annotation `konghq.com/rewrite`. Off by default."}

UNUSED_GATES = {
    "KongServiceFacade": Unused(BOOLEAN, _NO_FACADES, refused=True),
    "FallbackConfiguration": Unused(BOOLEAN, "a broken object never holds up the others"),
    "FillIDs": Unused(BOOLEAN, "entities always get KIC's ids"),
    "GatewayAlpha": Unused(BOOLEAN, "the kinds behind it are watched wherever their CRDs are installed"),
    "KongCustomEntity": Unused(BOOLEAN, "KongCustomEntities are reported, not served"),
    "SanitizeKonnectConfigDumps": Unused(BOOLEAN, _NO_KONNECT),
}
