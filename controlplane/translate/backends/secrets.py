"""Reading Secrets. Messages name the Secret and the key, never the value."""

from controlplane.resources.base import Key, OnDemand, Unreadable
from controlplane.resources.core import Secret
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.core.view import View


def absence(view: View, key: Key) -> str:
    """Say why a lookup found nothing."""
    if isinstance(found := view.peek(key), Unreadable):
        return f"{key} cannot be read: {found.cause}"
    if key.kind in view.options.unwatched_kinds:
        return f"{key} cannot be found, since that kind is not watched"
    if key.kind == "ConfigMap":
        return f"{key} does not exist, or lacks the label that is watched (by default konghq.com/configmap)"
    return f"{key} does not exist"


def require_secret(view: View, namespace: str, name: str) -> Secret:
    if (secret := view.get(Secret, namespace, name)) is None:
        raise Invalid(absence(view, Key("Secret", namespace, name)))
    return secret


def value_of(secret: Secret, key: str) -> bytes:
    if not (value := secret.data[key].get_secret_value() if key in secret.data else b""):
        raise Invalid(f"{secret.key} has no value for key {key!r}")
    return value


def content_version(source: OnDemand) -> str:
    """Moves with the content. It is no digest of it, since versions are public and values may be guessed."""
    return f"{source.key}/{source.metadata.uid}/{source.loaded_version}"
