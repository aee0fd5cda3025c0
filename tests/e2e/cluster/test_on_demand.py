from tests.support.kube_client import watching
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually


def value(watched, name):
    secret = watched.get("Secret", name)
    return secret.data["key"].get_secret_value().decode() if secret and secret.loaded_version else None


async def test_content_is_held_only_while_it_is_wanted(kube):
    await kube.apply(m.secret("wanted", {"key": "a"}), m.secret("other", {"key": "b"}))
    async with watching(kube) as watched:
        stub = watched.get("Secret", "wanted")
        assert (stub.data, stub.loaded_version) == ({}, "")

        watched.watches.want({watched.key("Secret", "wanted")})
        await eventually(lambda: value(watched, "wanted") == "a")
        assert watched.get("Secret", "other").data == {}

        watched.watches.want(set())
        assert watched.get("Secret", "wanted") == stub


async def test_a_wanted_secret_is_loaded_when_it_appears_and_dropped_when_it_goes(kube):
    async with watching(kube) as watched:
        watched.watches.want({watched.key("Secret", "late")})
        for content in ("first", "recreated"):
            await kube.apply(m.secret("late", {"key": content}))
            await eventually(lambda content=content: value(watched, "late") == content)
            await kube.delete("Secret", "late")
            await eventually(lambda: not watched.names("Secret"))


async def test_an_edited_secret_keeps_its_old_content_until_the_new_is_fetched(kube, api_proxy):
    await kube.apply(m.secret("tls", {"key": "old"}))
    async with watching(kube, api_proxy.kubeconfig) as watched:
        watched.watches.want({watched.key("Secret", "tls")})
        await eventually(lambda: value(watched, "tls") == "old")
        watched.changes.clear()

        failure = api_proxy.fail(503, resource="secrets", verb="list")
        await kube.apply(m.secret("tls", {"key": "new"}))
        await eventually(lambda: failure.hits >= 2)
        assert watched.changes == []

        failure.lift()
        await eventually(lambda: value(watched, "tls") == "new")
        assert watched.changes == [watched.key("Secret", "tls")]


async def test_a_secret_deleted_during_its_fetch_does_not_come_back(kube, api_proxy):
    await kube.apply(m.secret("brief", {"key": "a"}), m.secret("marker", {"key": "b"}))
    async with watching(kube, api_proxy.kubeconfig) as watched:
        fetch = api_proxy.hold(resource="secrets", verb="list")
        watched.watches.want({watched.key("Secret", "brief")})
        await eventually(lambda: fetch.hits)
        await kube.delete("Secret", "brief")
        await eventually(lambda: watched.names("Secret") == {"marker"})

        fetch.lift()
        watched.watches.want({watched.key("Secret", "brief"), watched.key("Secret", "marker")})
        await eventually(lambda: value(watched, "marker"))
        assert watched.names("Secret") == {"marker"}


async def test_a_relist_fetches_only_what_changed_in_the_gap(kube, api_proxy):
    names = ("same", "edited", "deleted")
    await kube.apply(m.secret(name, {"key": "old"}) for name in names)
    async with watching(kube, api_proxy.kubeconfig) as watched:
        watched.watches.want({watched.key("Secret", name) for name in names})
        await eventually(lambda: all(value(watched, name) for name in names))
        relist = api_proxy.hold(resource="secrets", verb="list")
        api_proxy.expire_watches("secrets")
        await eventually(lambda: relist.hits)
        await kube.apply(m.secret("edited", {"key": "new"}))
        await kube.delete("Secret", "deleted")

        api_proxy.requests.clear()
        relist.lift()
        await eventually(lambda: [value(watched, name) for name in names] == ["old", "new", None])
        fetched = [r.query["fieldSelector"] for r in api_proxy.requests if "fieldSelector" in r.query]
        assert fetched == ["metadata.name=edited"]


async def test_editing_an_unrelated_secret_changes_nothing_in_the_store(kube):
    await kube.apply(m.secret("release", {"key": "a"}, labels={"status": "deployed"}))
    async with watching(kube) as watched:
        watched.changes.clear()
        await kube.apply(
            m.secret("release", {"key": "b"}, labels={"status": "superseded"}, annotations={"a": "b"})
        )
        await kube.apply(m.secret("marker", {}, labels={"konghq.com/ca-cert": "true"}))
        marker = await eventually(lambda: watched.get("Secret", "marker"))
        assert watched.changes == [marker.key]
        assert marker.metadata.labels == {"konghq.com/ca-cert": "true"}


async def test_many_wanted_secrets_are_fetched_together_and_once_each(kube, api_proxy):
    names = [f"credential-{number}" for number in range(40)]
    await kube.apply(m.secret(name, {"key": name}) for name in names)
    async with watching(kube, api_proxy.kubeconfig) as watched:
        fetches = api_proxy.hold(resource="secrets", verb="list")
        api_proxy.requests.clear()
        watched.watches.want({watched.key("Secret", name) for name in names})
        await eventually(lambda: fetches.hits > 1)
        fetches.lift()
        await eventually(lambda: all(value(watched, name) == name for name in names))
        assert sum("fieldSelector" in request.query for request in api_proxy.requests) == len(names)


async def test_label_selectors_decide_which_secrets_and_configmaps_exist(kube):
    def config_map(name, **labels):
        return m.resource("v1", "ConfigMap", name, labels=labels, data={"ca.crt": name})

    await kube.apply(
        m.secret("in", {"key": "a"}, labels={"example.com/kong": "true"}),
        m.secret("out", {"key": "b"}, labels={"example.com/kong": "false"}),
        config_map("in", **{"konghq.com/configmap": "true"}),
        config_map("out"),
    )
    async with watching(kube, secret_label="example.com/kong") as watched:
        watched.watches.want(
            {watched.key(kind, name) for kind in ("Secret", "ConfigMap") for name in ("in", "out")}
        )
        await eventually(
            lambda: value(watched, "in") and watched.get("ConfigMap", "in").data == {"ca.crt": "in"}
        )
        assert watched.names("Secret") == watched.names("ConfigMap") == {"in"}

        await kube.patch("Secret", "in", {"metadata": {"labels": None}})
        await eventually(lambda: not watched.names("Secret"))
