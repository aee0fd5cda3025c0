"""A takeover's verdict as the API's message, for a replica and for `fleetgate compare` alike."""

from controlplane.admin.explain import reference
from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.release.takeover.verdict import Finding, Verdict


def comparison(verdict: Verdict) -> pb.CompareResponse:
    unknown = verdict.unknown or ([] if verdict.proxies else ["no proxy is known to hold KIC's config"])
    if verdict.holds:
        summary = pb.CompareResponse.VERDICT_HELD
    elif unknown:
        summary = pb.CompareResponse.VERDICT_UNKNOWN
    else:
        summary = pb.CompareResponse.VERDICT_CHANGES if verdict.findings else pb.CompareResponse.VERDICT_SAME
    return pb.CompareResponse(
        verdict=summary,
        unknown=unknown,
        proxies=verdict.proxies,
        requests_tried=verdict.requests,
        changes=map(_change, verdict.findings),
        losses=(pb.Loss(ref=reference(key), what=what, cause=cause) for key, what, cause in verdict.losses),
    )


def _change(finding: Finding) -> pb.AnswerChange:
    change, cure = finding
    return pb.AnswerChange(
        aspect=change.aspect,
        request=pb.ExampleRequest(**change.request._asdict()) if change.request else None,
        now=change.now,
        then=change.then,
        objects=map(reference, change.objects),
        holds_takeover=bool(cure),
        cure=cure,
    )
