"""When each certificate that is served expires. It is worked out when scraped, once for each config."""

import weakref
from collections.abc import Iterator, Mapping

from cryptography import x509
from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from controlplane.building.series import ConfigSeries
from controlplane.model.tls import CaCertificate, Certificate
from controlplane.release.selector import RevisionSelector

_Expiries = Mapping[Certificate | CaCertificate, float]


class _Expiry(Collector):
    def __init__(self) -> None:
        self._selector: weakref.ref[RevisionSelector] | None = None
        self._known = weakref.WeakKeyDictionary[ConfigSeries, tuple[int, _Expiries]]()

    def follow(self, selector: RevisionSelector) -> None:
        self._selector = weakref.ref(selector)

    def collect(self) -> Iterator[Metric]:
        family = GaugeMetricFamily(
            "fleetgate_certificate_expiry_timestamp_seconds",
            "When a certificate that the fleet has expires.",
            labels=["fleet", "use", "object_namespace", "name"],
        )
        latest: dict[tuple[str, str, str, str], float] = {}
        selector = self._selector and self._selector()
        for series in selector.serving.all_series.values() if selector else ():
            for entity, expiry in self._expiries(series).items():
                use = "certificate" if isinstance(entity, Certificate) else "ca"
                labels = series.fleet, use, *entity.origin.key[1:]
                # A bundle keeps the old CA beside the new one, and is good for as long as either is.
                latest[labels] = max(expiry, latest.get(labels, expiry))
        for labels, expiry in sorted(latest.items()):
            family.add_metric(labels, expiry)
        yield family

    def _expiries(self, series: ConfigSeries) -> _Expiries:
        number, known = self._known.get(series, (0, {}))
        if series.config and number != series.config.version.number:
            served = (each for each in series.entities() if isinstance(each, Certificate | CaCertificate))
            known = {each: known.get(each) or _expiry_of(each) for each in served}
            self._known[series] = series.config.version.number, known
        return known


def _expiry_of(entity: Certificate | CaCertificate) -> float:
    """Of a chain's first certificate. The rest may have an expired link that clients go round."""
    pem = entity.chain if isinstance(entity, Certificate) else entity.pem
    return x509.load_pem_x509_certificate(pem.encode()).not_valid_after_utc.timestamp()


EXPIRY = _Expiry()
REGISTRY.register(EXPIRY)
