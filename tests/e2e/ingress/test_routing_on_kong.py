"""Hosts, paths, ports and certificates of an Ingress, by real requests."""

from cryptography import x509

from tests.support.ingress_cases import given
from tests.support.objects import ADDRESSES, HOST, backend, ingress, older, regex_ingress
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki

BACKENDS = [backend(name) for name in ADDRESSES]


async def answers(case, *paths):
    return [await case.answer(path) for path in paths]


@given(BACKENDS, ingress("bare", "/shop"), ingress("slashed", "/blog/", to="b"))
async def test_a_prefix_matches_whole_segments(case):
    assert await answers(case, "/shop", "/shop/", "/shop/x", "/shopping", "/Shop") == [
        "a",
        "a",
        "a",
        404,
        404,
    ]
    assert await answers(case, "/blog", "/blog/x", "/blogs") == ["b", "b", 404]


@given(BACKENDS, ingress("dotted", "/v1.0", "Exact"), ingress("slashed", "/dir/", "Exact", to="b"))
async def test_an_exact_path_is_literal(case):
    assert await answers(case, "/v1.0", "/v1x0", "/v1.0/", "/dir/", "/dir") == ["a", 404, 404, "b", 404]


@given(BACKENDS, ingress("plain", "/doc", "ImplementationSpecific"), regex_ingress("re", r"/u/\d+$", to="b"))
async def test_an_implementation_specific_path_is_a_start_or_a_regex(case):
    assert await answers(case, "/documents", "/u/12", "/u/x", "/x/u/12") == ["a", "b", 404, 404]


@given(
    BACKENDS,
    older(ingress("root")),
    older(ingress("api", "/api", to="b")),
    ingress("v2", "/api/v2", to="c"),
    ingress("index", "/api", "Exact", to="c"),
)
async def test_of_overlapping_paths_the_longest_wins_and_exact_beats_prefix(case):
    paths = "/x", "/api/", "/api/v1", "/api/v2", "/api/v2/x", "/api/v22", "/api"
    assert await answers(case, *paths) == ["a", "b", "b", "c", "c", "b", "c"]


@given(BACKENDS, ingress("first", "/same", to="b"), older(ingress("second", "/same/")))
async def test_the_older_ingress_keeps_a_contested_path(case):
    assert await answers(case, "/same", "/same/x") == ["a", "a"]
    assert f"Ingress {case.namespace}/second" in case.problems("first")
    assert not case.problems("second")


@given(BACKENDS, older(ingress("wild", "/", host=f"*.{HOST}")), ingress("www", to="b", host=f"www.{HOST}"))
async def test_an_exact_host_beats_a_wildcard_which_covers_one_label(case):
    hosts = f"one.{HOST}", f"one.{HOST}:8000", f"www.{HOST}", HOST, f"two.labels.{HOST}"
    assert [await case.answer(host=host) for host in hosts] == ["a", "a", "b", 404, 404]


@given(BACKENDS, ingress("any", "/on-every-host", host=None), ingress("own", to="b"))
async def test_a_rule_without_a_host_gives_way_to_one_with(case):
    assert await case.answer("/on-every-host", host="whatever.test") == "a"
    assert await case.answer("/on-every-host") == "b"


@given(
    m.service("two", [m.port("web", 80, "main"), m.port("admin", 8080, 9)]),
    m.endpoint_slice("two", [ADDRESSES["a"]], name="two-1", ports=[{"name": "web", "port": 8080}]),
    m.endpoint_slice("two", [ADDRESSES["b"]], name="two-2", ports=[{"name": "admin", "port": 8080}]),
    m.service("one", [{"port": 80}]),
    m.endpoint_slice("one", [ADDRESSES["c"]], ports=[{"port": 8080}]),
    ingress("name", "/name", to="two", port="web"),
    ingress("number", "/number", to="two", port=8080),
    ingress("unnamed", "/unnamed", to="one"),
    ingress("target", "/target", to="two", port="main"),
    ingress("target-number", "/target-number", to="two", port=9),
)
async def test_a_port_is_the_services_by_name_or_number_and_never_its_target(case):
    paths = "/name", "/number", "/unnamed", "/target", "/target-number"
    assert await answers(case, *paths) == ["a", "b", "c", 503, 503]
    assert "no TCP port named 'main'" in case.problems("target")


@given(
    m.resource(
        "v1", "Service", "bare", spec={"type": "ExternalName", "externalName": "outside.backend.test"}
    ),
    m.service("listed", [m.port("http", 8080, 9)], type="ExternalName", externalName="outside.backend.test"),
    ingress("bare", "/bare", to="bare", port=8080),
    ingress("number", "/number", to="listed", port=8080),
    ingress("name", "/name", to="listed", port="http"),
    ingress("unknown", "/unknown", to="bare", port="http"),
)
async def test_an_external_name_is_dialled_on_the_referenced_port_which_is_never_guessed(case):
    assert await answers(case, "/bare", "/number", "/name", "/unknown") == ["b", "b", "b", 503]
    assert "no TCP port named 'http'" in case.problems("unknown")


@given(
    BACKENDS,
    m.service("idle"),
    m.endpoint_slice("idle", []) | {"endpoints": None, "ports": None},
    ingress("root"),
    ingress("idle", "/idle", to="idle"),
    ingress("missing", "/missing", to="missing"),
)
async def test_a_backend_without_endpoints_keeps_its_route_and_answers_503(case):
    assert await answers(case, "/", "/idle", "/missing") == ["a", 503, 503]
    assert not case.problems("idle")
    assert f"Service {case.namespace}/missing does not exist" in case.problems("missing")


@given(
    m.service("pods"),
    m.endpoint_slice("pods", [ADDRESSES["a"], ADDRESSES["b"]], name="pods-1"),
    m.endpoint_slice("pods", [ADDRESSES["a"], m.endpoint(ADDRESSES["c"], ready=False)], name="pods-2"),
    ingress(to="pods"),
)
async def test_a_pod_in_two_slices_counts_once_and_an_unready_one_not_at_all(case):
    assert sorted(await answers(case, *"/" * 6)) == ["a", "a", "a", "b", "b", "b"]


@given(BACKENDS, ingress("root"), regex_ingress("bad", "/files/(unclosed", to="b"))
async def test_a_bad_regex_is_its_owners_problem(case):
    assert await answers(case, "/", "/files/x") == ["a", "a"]
    assert "regular expression '/files/(unclosed' is not valid" in case.problems("bad")


def with_resource_backend(manifest):
    reference = {"apiGroup": "example.com", "kind": "Bucket", "name": "files"}
    manifest["spec"]["rules"][0]["http"]["paths"][0]["backend"] = {"resource": reference}
    return manifest


@given(BACKENDS, ingress("root"), with_resource_backend(ingress("files", "/files")))
async def test_a_resource_backend_is_refused_and_does_not_fall_through(case):
    assert await answers(case, "/", "/files") == ["a", 500]
    assert "Bucket" in case.problems("files")


def tls_secret(name, certificate, key=None):
    return m.secret(name, {"tls.crt": certificate.cert_pem, "tls.key": (key or certificate).key_pem})


FIRST, SECOND = pki.issue("first.test"), pki.issue("second.test")


async def certified_name(case, host):
    certificate = await case.kong.served_certificate(host.replace(HOST, case.host))
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return names.get_values_for_type(x509.DNSName)[0]


@given(
    BACKENDS,
    tls_secret("first", FIRST),
    tls_secret("copy", FIRST),
    tls_secret("second", SECOND),
    older(ingress("old", "/old", tls="first")),
    ingress("new", "/new", tls="second", to="b"),
    ingress("copy", tls="copy", host=f"copy.{HOST}"),
    ingress("wild", tls="second", host=f"*.{HOST}"),
)
async def test_a_tls_host_has_the_certificate_of_its_oldest_claimant(case):
    served = [await certified_name(case, host) for host in (HOST, f"copy.{HOST}", f"any.{HOST}")]
    assert served == ["first.test", "first.test", "second.test"]
    assert await case.answer("/new", tls=True) == "b"
    assert f"Ingress {case.namespace}/old" in case.problems("new")


UNUSABLE = {"absent": "does not exist", "empty": "no value", "garbage": "PEM", "mismatched": "not the key of"}


@given(
    BACKENDS,
    tls_secret("good", FIRST),
    m.secret("empty", {"tls.crt": "", "tls.key": ""}),
    m.secret("garbage", {"tls.crt": "soon", "tls.key": "soon"}),
    tls_secret("mismatched", FIRST, SECOND),
    [older(ingress(name, tls=name, host=f"{name}.{HOST}")) for name in UNUSABLE],
    ingress("heir", "/heir", tls="good", host=f"empty.{HOST}"),
)
async def test_an_unusable_tls_secret_affects_only_the_tls_of_its_host(case):
    for name, cause in UNUSABLE.items():
        assert await case.answer(host=f"{name}.{HOST}") == "a"
        assert cause in case.problems(name)
    assert await certified_name(case, f"mismatched.{HOST}") == pki.ADMIN_SERVER_NAME
    assert await certified_name(case, f"empty.{HOST}") == "first.test"
