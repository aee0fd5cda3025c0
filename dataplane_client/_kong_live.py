"""Reads the answers of the `fleetgate` plugin."""

from dataplane_client._admin_api import Reply
from dataplane_client.errors import DeltaRefused, ProxyIncompatible
from dataplane_client.live import PLUGIN, PROTOCOL, LiveState

NO_PLUGIN = LiveState(live=False, cause=f"it does not have the {PLUGIN} plugin")
FAILING = LiveState(live=False, cause=f"its {PLUGIN} plugin fails when it is asked for its state")
MAX_TEXT = 300


def state(reply: Reply) -> LiveState:
    match document := reply.json():
        case {"protocol": int(protocol)} if protocol != PROTOCOL:
            cause = f"its {PLUGIN} plugin speaks protocol {protocol}, and this release speaks {PROTOCOL}"
        case {"protocol": int(), "live": False}:
            cause = f"its {PLUGIN} plugin stands aside: {_text(document.get('cause'))}"
        case {"protocol": int(), "live": True, "served": bool(served), "revision": str(revision)} if (
            isinstance(document.get("hash"), str | None)
        ):
            lagging = document.get("lagging")  # Lua has one empty table.
            names = tuple(map(_text, lagging)) if isinstance(lagging, list) else ()
            return LiveState(True, "", document.get("hash"), served, names, revision)
        case _:
            cause = f"its {PLUGIN} plugin answers in an unknown form"
    return LiveState(live=False, cause=cause)


def after_delta(reply: Reply) -> LiveState:
    match reply.status, reply.json():
        case 200, _ if (found := state(reply)).live:
            return found
        # Kong does not see a body that nginx has moved from its buffer to a file.
        case (413, _) | (400, {"message": "Cannot parse JSON body"}):
            raise DeltaRefused("size", "it is too large")
        case 400 | 409, {"reason": str(reason)} as document:
            raise DeltaRefused(_text(reason), _text(document.get("message")))
        case 200 | 404, _:
            raise DeltaRefused("protocol", f"no {PLUGIN} plugin of protocol {PROTOCOL} answered")
    raise ProxyIncompatible(f"POST /{PLUGIN}/delta answered {reply.status}, which the plugin does not")


def _text(said: object) -> str:
    """The plugin quotes no entity's values."""
    return " ".join(said[:MAX_TEXT].split()) if isinstance(said, str) else "it does not say why"
