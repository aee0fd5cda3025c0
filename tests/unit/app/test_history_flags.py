import pytest

from controlplane.app.settings.flags import BadSettings, read_settings


def read(**flags):
    return read_settings({name.replace("_", "-"): [text] for name, text in flags.items()}, {})[0]


def test_steps_are_numbers_and_shares_that_round_up():
    steps = read(kong_admin_svc="kong/admin", rollout_steps="1, 25 %,100%").rollout_steps
    assert [step.of(5) for step in steps] == [1, 2, 5]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"rollout_steps": "0"}, "numbers of proxies"),
        ({"rollout_steps": "1,150%"}, "up to 100%"),
        ({"rollout_steps": "1"}, "sidecar"),
        ({"rollout_query": "up", "rollout_query_max": "0"}, "needs --rollout-steps"),
        ({"rollout_query_max": "nan"}, "is not a number"),
        ({"redis_url": "redis://a", "redis_ca_cert_file": __file__}, "begins with rediss"),
        ({"redis_url": "redis://:hush@a:x"}, "its value is not redis://"),
    ],
)
def test_a_mistake_is_named(flags, cause):
    with pytest.raises(BadSettings, match=cause):
        read(**flags)
