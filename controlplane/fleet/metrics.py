"""The fleet's metrics."""

import contextlib
from collections import Counter as Tally
from collections.abc import Callable, Iterator, Mapping

from prometheus_client import REGISTRY, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from controlplane.fleet import kic_metrics
from controlplane.fleet.member import Member, State, WholePushCause
from dataplane_client import errors

Clock = Callable[[], float]

OUTCOMES = {
    errors.ConfigRejected: "rejected",
    errors.ConfigTooLarge: "too_large",
    errors.ProxyBusy: "busy",
    errors.ProxyUnreachable: "unreachable",
    errors.ProxyServerError: "server_error",
    errors.ProxyIncompatible: "incompatible",
}
DELTA_OUTCOMES = {
    errors.DeltaRefused: "refused",
    errors.ProxyBusy: "busy",
    errors.ProxyUnreachable: "unreachable",
}
MODES = ("live", "standing_aside", "whole")
REPAIR_CAUSES = ("new", "restarted", "drifted")
STATES = (*(state.value for state in State), "terminating", "excused")
SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60)
BYTES = tuple(1024 * 4**power for power in range(10))

PUSHES = Counter("fleetgate_pushes", "Pushes, by outcome.", ["fleet", "outcome"])
PUSH_DURATION = Histogram(
    "fleetgate_push_duration_seconds",
    "Time until a push was answered.",
    ["fleet", "outcome"],
    buckets=SECONDS,
)
PUSH_SIZE = Histogram("fleetgate_push_size_bytes", "Size of pushed configs.", ["fleet"], buckets=BYTES)
CONFIRM_DURATION = Histogram(
    "fleetgate_confirm_duration_seconds",
    "Time from a proxy reporting a config to its beacon proving that it serves it.",
    ["fleet"],
    buckets=SECONDS,
)
FIRST_STEPS = Counter(
    "fleetgate_guard_pushes", "Pushes that loaded guards ahead of the routes that need them.", ["fleet"]
)
REPAIRS = Counter("fleetgate_repairs", "Pushes that the proxy's own state called for.", ["fleet", "cause"])
WHOLE_PUSHES = Counter("fleetgate_whole_pushes", "Pushes, by why they were not deltas.", ["fleet", "cause"])
DELTAS = Counter("fleetgate_deltas", "Deltas, by outcome.", ["fleet", "outcome"])
DELTA_DURATION = Histogram(
    "fleetgate_delta_duration_seconds", "Time until a delta was accepted.", ["fleet"], buckets=SECONDS
)
_BY_FLEET = (
    *(PUSHES, PUSH_DURATION, PUSH_SIZE, CONFIRM_DURATION, FIRST_STEPS, REPAIRS),
    *(WHOLE_PUSHES, DELTAS, DELTA_DURATION),
)


class _Members(Collector):
    """Reads the members when scraped, so that one who leaves takes its series along."""

    def __init__(self) -> None:
        self.fleets: dict[str, tuple[Mapping[str, Member], Clock]] = {}

    def collect(self) -> Iterator[Metric]:
        proxies = GaugeMetricFamily("fleetgate_proxies", "Proxies, by state.", labels=["fleet", "state"])
        lag = GaugeMetricFamily(
            "fleetgate_proxy_lag_seconds",
            "How long a proxy has not been serving the wanted config.",
            labels=["fleet", "proxy"],
        )
        modes = GaugeMetricFamily(
            "fleetgate_proxy_modes", "Proxies, by whether they take deltas.", labels=["fleet", "mode"]
        )
        for fleet, (by_id, clock) in list(self.fleets.items()):
            members, now = list(by_id.values()), clock()
            tally = Tally(map(_state, members))
            for state in STATES:
                proxies.add_metric([fleet, state], tally[state])
            tally = Tally(_mode(each) for each in members if each.dialect)
            for mode in MODES:
                modes.add_metric([fleet, mode], tally[mode])
            # By name, which a replaced pod may briefly share with its predecessor.
            for name, since in {
                each.name: each.behind_since for each in members if not each.terminating
            }.items():
                lag.add_metric([fleet, name], 0 if since is None else now - since)
        yield proxies
        yield lag
        yield modes


_MEMBERS = _Members()
REGISTRY.register(_MEMBERS)


@contextlib.contextmanager
def exported(fleet: str, members: Mapping[str, Member], clock: Clock) -> Iterator[None]:
    entry = _MEMBERS.fleets[fleet] = (members, clock)
    # A series that starts at one shows no increase, so all start at zero.
    for outcome in ("accepted", *OUTCOMES.values()):
        PUSHES.labels(fleet, outcome)
    FIRST_STEPS.labels(fleet)
    for cause in REPAIR_CAUSES:
        REPAIRS.labels(fleet, cause)
    for each in WholePushCause:
        WHOLE_PUSHES.labels(fleet, each.value)
    for outcome in ("accepted", "server_error", *DELTA_OUTCOMES.values()):
        DELTAS.labels(fleet, outcome)
    try:
        yield
    finally:
        for member in members.values():
            forget(member)
        if _MEMBERS.fleets.get(fleet) is entry:
            del _MEMBERS.fleets[fleet]
            for metric in _BY_FLEET:
                metric.remove_by_labels({"fleet": fleet})


@contextlib.contextmanager
def pushing(member: Member, size: int, clock: Clock) -> Iterator[None]:
    started = clock()
    try:
        yield
    except errors.ProxyError as error:
        _pushed(member, size, clock() - started, error)
        raise
    _pushed(member, size, clock() - started, None)


def sent_delta(member: Member, size: int, seconds: float, error: errors.ProxyError | None = None) -> None:
    DELTAS.labels(
        member.fleet, DELTA_OUTCOMES.get(type(error), "server_error") if error else "accepted"
    ).inc()
    # To KIC's alerts a failure means that a change is stuck, which only the whole push that follows can show.
    if not error:
        DELTA_DURATION.labels(member.fleet).observe(seconds)
        kic_metrics.PUSHES.record(member.url, size, seconds, None)


def confirmed(member: Member, seconds: float) -> None:
    CONFIRM_DURATION.labels(member.fleet).observe(seconds)


def repaired(member: Member, cause: str) -> None:
    REPAIRS.labels(member.fleet, cause).inc()


def forget(member: Member) -> None:
    kic_metrics.PUSHES.forget(member.url)


def _pushed(member: Member, size: int, seconds: float, error: errors.ProxyError | None) -> None:
    outcome = OUTCOMES.get(type(error), "server_error") if error else "accepted"
    PUSHES.labels(member.fleet, outcome).inc()
    if member.whole_push_cause:
        WHOLE_PUSHES.labels(member.fleet, member.whole_push_cause.value).inc()
    PUSH_DURATION.labels(member.fleet, outcome).observe(seconds)
    PUSH_SIZE.labels(member.fleet).observe(size)
    kic_metrics.PUSHES.record(member.url, size, seconds, error)


def _mode(member: Member) -> str:
    return "live" if member.is_live else "standing_aside" if member.why_not_live else "whole"


def _state(member: Member) -> str:
    return "terminating" if member.terminating else "excused" if member.excused else member.state.value
