"""A TLS Secret that something of ours uses, and that holds no sound pair, is a broken object."""

from controlplane.resources.core import Secret
from controlplane.resources.key_pairs import TLS_TYPE, BadKeyPair, pair_of, read_key_pair
from controlplane.translate.backends.certificates import certificate_of, translate_labelled_ca
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.facts import InUse
from controlplane.translate.core.outcome import Invalid, Outcome
from controlplane.translate.core.view import View


def note_rotation(view: View, draft: OutcomeDraft, namespace: str, name: str) -> None:
    """For whatever asks for the Secret's certificate, whether or not it gets one."""
    secret = view.get(Secret, namespace, name)
    if secret and (fault := _fault_of(view, secret)):
        draft.uses.add(secret.key)
        if secret.last_good:
            draft.unresolved(f"the last good certificate of {secret.key} is served: {fault}")


def translate_secret(view: View, secret: Secret) -> Outcome | None:
    # Most Secrets are never fetched, and need not wait to hear that they are in use.
    may_be_pair = secret.loaded_version and (secret.type == TLS_TYPE or secret.last_good or pair_of(secret))
    in_use = view.fact(InUse, secret.key) if may_be_pair else None
    if not (in_use and (fault := _fault_of(view, secret))):
        return translate_labelled_ca(view, secret)
    draft = OutcomeDraft()
    draft.broken(fault + "; its last good certificate is served" * bool(secret.last_good))
    # A CA that it holds besides is served all the same.
    authority = translate_labelled_ca(view, secret)
    return draft.outcome(secret, authority.placements if authority else (), None)


def _fault_of(view: View, secret: Secret) -> str | None:
    try:
        if secret.last_good:
            read_key_pair(secret.key, secret.data)
        elif pair_of(secret):
            certificate_of(view, secret.metadata.namespace, secret.metadata.name)
    except (BadKeyPair, Invalid) as error:
        return str(error)
    return None
