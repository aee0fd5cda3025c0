"""The policy that vouches for callers' names is left out only where a cluster is known to lack it."""

import pytest

from tests.support.chart import render

KINDS = {"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"}
A_CLUSTER = ["apps/v1/Deployment"]


@pytest.mark.parametrize(
    ("served", "made"),
    [
        ([], KINDS),
        ([*A_CLUSTER, *(f"admissionregistration.k8s.io/v1/{kind}" for kind in KINDS)], KINDS),
        (A_CLUSTER, set()),
    ],
)
async def test_the_commands_are_set_up_with_or_without_it(served, made):
    objects = await render({}, *(f"--api-versions={each}" for each in served))

    assert {kind for kind, _ in objects} & KINDS == made
    assert ("Role", "fleetgate-operator") in objects
