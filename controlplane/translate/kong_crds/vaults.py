"""KongVault. The oldest keeps a prefix."""

import re
from collections.abc import Iterable

from controlplane.model.fleets import EVERY_FLEET
from controlplane.model.plugins import Vault
from controlplane.resources.kong import KongVault
from controlplane.translate.core.classes import has_our_class
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.origins import check_tags, origin_of
from controlplane.translate.core.outcome import Invalid, Outcome
from controlplane.translate.core.reports import ProgrammedReport
from controlplane.translate.core.view import Index, View
from controlplane.translate.kong_crds.plugin_configs import encode


def translate_vault(view: View, vault: KongVault) -> Outcome | None:
    if not has_our_class(view, vault):
        return None
    draft, spec = OutcomeDraft(), vault.spec
    check_tags(draft, vault)
    try:
        if not re.fullmatch(r"[a-z][a-z0-9-]*[a-z0-9]", spec.prefix) or spec.prefix in ("env", spec.backend):
            raise Invalid("prefix must be lower-case letters, digits and hyphens, and not a backend's name")
        for rival in view.select(_BY_PREFIX, spec.prefix):
            if rival.seniority < vault.seniority:
                raise Invalid(f"the prefix {spec.prefix} belongs to {rival.key}, which is older")
        config = encode(view.options.limits, spec.config or {})
        draft.entities.append(Vault(spec.prefix, origin_of(vault), spec.backend, config, spec.description))
    except Invalid as error:
        draft.broken(str(error))
    return draft.outcome(vault, [draft.placement(EVERY_FLEET)], ProgrammedReport())


def _prefixes(view: View, vault: KongVault) -> Iterable[str]:
    return (vault.spec.prefix,) if has_our_class(view, vault) else ()


_BY_PREFIX = Index(KongVault, _prefixes)
