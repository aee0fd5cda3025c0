"""From a comparison to whether a takeover may go ahead, and what would cure it if not. No I/O."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from controlplane.proxies.comparison import Aspect, Change, Comparison, Difference, ServicesAt
from controlplane.resources.base import Key, Resource
from controlplane.resources.core import EndpointSlice
from controlplane.translate.core.options import Options
from controlplane.translate.core.outcome import Outcome

_ASPECTS = get_args(Aspect)


class Finding(NamedTuple):
    change: Change
    cure: str = ""  # Only if it holds a takeover.


class Loss(NamedTuple):
    object: Key
    what: str
    cause: str


@dataclass(frozen=True)
class Verdict:
    findings: Sequence[Finding] = ()  # Those that hold a takeover come first.
    losses: Sequence[Loss] = ()
    differences: Sequence[Difference] = field(default=(), repr=False)
    requests: int = 0
    proxies: Sequence[str] = ()  # Those that were compared with.
    unknown: Sequence[str] = ()  # Why some, or all, were not.

    @property
    def holding(self) -> list[Finding]:
        return [each for each in self.findings if each.cure]

    @property
    def holds(self) -> bool:
        return bool(self.losses or self.holding)

    @property
    def holding_objects(self) -> list[Key]:
        opened = (each.change.source or each.change.heir for each in self.holding)
        return sorted({*(each.object for each in self.losses), *filter(None, opened)})


def judge(
    comparison: Comparison,
    outcomes: Mapping[Key, Outcome],
    is_deleted: Callable[[Key], bool],
    options: Options,
) -> Verdict:
    """What went with an object that has been deleted was meant to go."""
    findings = []
    for change in comparison.changes:
        is_meant = bool(change.source and is_deleted(change.source)) or (
            bool(change.others) and all(map(is_deleted, change.others))
        )
        findings.append(Finding(change, _cure(change, options) if change.opens and not is_meant else ""))
    losses = set()
    for key, what, may_be_meant in comparison.absences:
        outcome = outcomes.get(key)
        if not (is_deleted(key) or (may_be_meant and outcome and not outcome.faults)):
            losses.add(Loss(key, what, _cause(outcome)))
    return Verdict(sorted(findings, key=_order), sorted(losses), comparison.differences, comparison.requests)


def joined(verdicts: Sequence[Verdict], proxies: Iterable[str], unknown: Iterable[str]) -> Verdict:
    return Verdict(
        sorted({each for verdict in verdicts for each in verdict.findings}, key=_order),
        sorted({each for verdict in verdicts for each in verdict.losses}),
        sorted({each for verdict in verdicts for each in verdict.differences}),
        sum(verdict.requests for verdict in verdicts),
        sorted(proxies),
        sorted(set(unknown)),
    )


def services_at(objects: Iterable[Resource]) -> ServicesAt:
    found: defaultdict[str, set[Key]] = defaultdict(set)
    for each in objects:
        if isinstance(each, EndpointSlice) and each.service_name:
            service = Key("Service", each.metadata.namespace, each.service_name)
            for endpoint in each.endpoints:
                for address in endpoint.addresses:
                    found[address].add(service)
    return {address: tuple(sorted(services)) for address, services in found.items()}


def _order(finding: Finding) -> tuple[object, ...]:
    change = finding.change
    return not finding.cure, _ASPECTS.index(change.aspect), change.objects, change.now, change.then


def _cure(change: Change, options: Options) -> str:
    heir = change.heir or "its object"
    if change.aspect == "unknown":
        own = "check by hand that it keeps its guards, and pass --allow-lossy-takeover"
    elif change.aspect == "tls":
        own = f"give the Service behind {heir} that TLS, by its annotations or a BackendTLSPolicy"
    elif change.source == change.heir:
        own = f"give {heir} that guard for this request"
    else:
        own = f"guard {heir} alike"
    if options.matching == "kic" or (change.request is None and change.aspect != "unknown"):
        return f"{own[0].upper()}{own[1:]}."
    return f"Set --matching=kic, which keeps KIC's choice of route, or {own}."


def _cause(outcome: Outcome | None) -> str:
    problems = (outcome.faults or outcome.problems) if outcome else ()
    return "; ".join(problem.message for problem in problems) or "nothing that Fleetgate serves includes it"
