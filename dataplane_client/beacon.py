"""The beacon: two routes in a Kong config that tell which config the router is serving.

Kong reports a config's hash before it routes by it, so only a request through the proxy is proof.
Both routes have no service and `protocols: [https]`, which makes Kong answer plain HTTP with their
`https_redirect_status_code` before any plugin runs:

- `host(digest)` answers SERVING, where the digest stands for the rest of the config;
- ANY_HOST, ranked just below it, answers NOT_SERVING, and keeps probes off catch-all routes.

On the traditional routers a host alone can lose to other routes, so both also match METHOD, HEADER
and PATH as a regex, at the highest `regex_priority`. On `traditional_compatible` that is 4095, and
ANY_HOST must leave out METHOD: Kong cannot keep two routes in order that both have four kinds of match.
"""

HOST_SUFFIX = ".fleetgate.invalid"
ANY_HOST = f"*{HOST_SUFFIX}"
PATH = "/fleetgate-beacon"
METHOD = "GET"
HEADER = "x-fleetgate-beacon"
HEADER_VALUE = "1"
SERVING = 308
NOT_SERVING = 426


def host(digest: str) -> str:
    """The digest must be one lower-case DNS label."""
    return digest + HOST_SUFFIX
