import json

from controlplane.model.backends import Service
from controlplane.model.routes import HeaderChanges
from tests.support.kong_entities import dialect_of, origin, plugin, rendered, route


def test_a_header_that_a_filter_sets_is_not_added_by_the_users_transformer_too():
    theirs = plugin("request-transformer", {"add": {"headers": ["X-Team:theirs", "X-Other:kept"]}})
    changes = HeaderChanges(set=(("X-Team", "filter"),))
    shop = route("shop", plugins=(theirs,), handling={"request_headers": changes})
    (joined,) = json.loads(rendered([Service("echo", origin(), "echo", 80), shop], dialect_of()).body)[
        "plugins"
    ]
    assert joined["config"]["add"]["headers"] == ["X-Other:kept", "x-team:filter"]
