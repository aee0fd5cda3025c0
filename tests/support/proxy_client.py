"""Small Kong configs, written without the control plane."""

import hashlib
import json

from dataplane_client import beacon
from dataplane_client.kong import KongClient
from dataplane_client.options import ClientOptions, Tls
from tests.support.sandbox import pki

# No run of letters and digits in it is long enough to be recognised as a word.
AWKWARD_SECRET = "zqx-4a!-9#k T7$-b&2"


def fragments_in(text):
    return [each for each in ("zqx", "4a!", "9#k", "T7$", "b&2") if each in text]


def config(digest="one", **collections):
    match = {"paths": [f"~{beacon.PATH}$"], "protocols": ["https"]}
    match["headers"] = {beacon.HEADER: [beacon.HEADER_VALUE]}
    # With a method on both, Kong's priorities overflow, and it sometimes ranks them the wrong way round.
    exact = match | {"methods": [beacon.METHOD]}
    beacons = [
        exact
        | {"hosts": [beacon.host(digest)], "https_redirect_status_code": beacon.SERVING, "regex_priority": 9},
        match | {"hosts": [beacon.ANY_HOST], "https_redirect_status_code": beacon.NOT_SERVING},
    ]
    routes = [*collections.pop("routes", ()), *beacons]
    return json.dumps({"_format_version": "3.0", "routes": routes, **collections}).encode()


def md5(body):
    return hashlib.md5(body).hexdigest()


def client_of(kong, **options):
    defaults = {"tls": Tls(ca=pki.ca_file()), "server_name": pki.ADMIN_SERVER_NAME, "timeout": 30}
    return KongClient(kong.admin_url, ClientOptions(**defaults | options))
