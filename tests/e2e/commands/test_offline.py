"""`fleetgate translate` and `fleetgate validate`."""

import json

import pytest
import yaml
from click.testing import CliRunner

from controlplane.cli.main import main
from controlplane.cli.manifests import MAX_FILE_BYTES
from tests.support import objects as o
from tests.support.sandbox import manifests as m

OBJECTS = [
    *o.backend(),
    o.ingress(plugins="stamp", tags="caf\u00e9 \U0001f6a2"),
    o.plugin("stamp", "request-transformer", configFrom=o.from_secret("settings", "config")),
    m.secret("settings", {"config": json.dumps(o.stamp("MARKER"))}),
    o.credential("key", "key-auth", key="MARKER"),
    o.consumer("kim", "key"),
]
CLEAN = yaml.safe_dump_all(OBJECTS, allow_unicode=True)
LISTED = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}


def run(command, text, *options):
    return CliRunner().invoke(main, [command, "-f", "-", *options], input=text, catch_exceptions=False)


def validate(*manifests, options=()):
    return run("validate", yaml.safe_dump_all(m.documents(manifests)), *options)


@pytest.fixture(scope="module")
def config():
    result = run("translate", CLEAN, "--show-secrets")
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout


SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "empty documents": "---\n# nothing\n---\n" + CLEAN + "---\n...\n",
    "reversed": yaml.safe_dump_all(reversed(OBJECTS)),
    "twice": CLEAN + "---\n" + CLEAN,
    "list": yaml.safe_dump(LISTED),
    "json": json.dumps(LISTED, indent="\t"),
    "json with a bom": json.dumps(LISTED, ensure_ascii=False).encode("utf-8-sig"),
    "json array": json.dumps(OBJECTS),
    "nulls": CLEAN.replace("metadata:\n", "status:\nmetadata:\n  creationTimestamp: null\n"),
    "explicit namespace": CLEAN.replace("metadata:\n", "metadata:\n  namespace: default\n"),
    "string data": yaml.safe_dump_all(
        [*OBJECTS[:-2], OBJECTS[-2] | {"data": {"key": "b2xk"}, "stringData": {"key": "MARKER"}}, OBJECTS[-1]]
    ),
    "typed list": yaml.safe_dump_all(
        [
            {
                "apiVersion": "v1",
                "kind": "ServiceList",
                "items": [{k: OBJECTS[0][k] for k in ("metadata", "spec")}],
            },
            *OBJECTS[1:],
        ]
    ),
    "among other kinds": CLEAN
    + "---\n"
    + yaml.safe_dump_all(
        [m.resource("apps/v1", "Deployment", "a"), m.resource("serving.knative.dev/v1", "Service", "a")]
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_the_config_is_the_same_however_the_manifests_were_saved(way, config):
    assert run("translate", SAVED[way], "--show-secrets").stdout == config


def test_folders_are_read_to_any_depth_and_several_paths_may_follow_one_flag(tmp_path, config):
    names = "a.yaml", "deep/er/b.YML", "c.json", "d.yaml", "e.yaml", "f.yaml", "../apart.txt"
    for name, manifest in zip(names, OBJECTS, strict=True):
        (tmp_path / "all" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "all" / name).write_text(json.dumps(manifest))
    (tmp_path / "all/README.md").write_text("not: [yaml")
    (tmp_path / "all/.hidden.yaml").write_text("not: [yaml")
    arguments = ["translate", "--show-secrets", "-f", str(tmp_path / "all"), str(tmp_path / "apart.txt")]
    assert CliRunner().invoke(main, arguments).stdout == config


@pytest.mark.parametrize("output", ["json", "yaml", "raw"])
def test_secrets_are_masked_unless_asked_for(output):
    text = (
        CLEAN
        + "---\n"
        + yaml.safe_dump_all([m.tls_secret("tls", "a.test"), o.ingress("tls", "/tls", tls="tls")])
    )
    masked, shown = (run("translate", text, "-o", output, *more).output for more in ([], ["--show-secrets"]))
    assert yaml.safe_load(masked).keys() == yaml.safe_load(shown).keys()
    assert [secret in masked for secret in ("MARKER", "PRIVATE KEY")] == [False, False]
    assert [secret in shown for secret in ("MARKER", "PRIVATE KEY")] == [True, True]


@pytest.mark.parametrize(
    ("dialect", "sign"), [("kong", '"expression"'), ("kong-3.4-traditional", '"paths"'), ("caddy", '"apps"')]
)
def test_the_dialect_can_be_chosen(dialect, sign):
    assert sign in run("translate", yaml.safe_dump(o.ingress()), "--dialect", dialect).stdout


def test_a_kong_that_fleetgate_would_refuse_is_no_dialect():
    result = validate(o.ingress(), options=["--dialect", "kong-3.3"])
    assert (result.exit_code, "3.4 or later is needed" in result.stderr) == (2, True)


def test_validate_names_the_file_the_object_and_the_cause(tmp_path):
    (tmp_path / "good.yaml").write_text(CLEAN)
    assert CliRunner().invoke(main, ["validate", "-f", str(tmp_path)]).exit_code == 0
    (tmp_path / "bad.yaml").write_text(yaml.safe_dump(o.ingress("bad", "/bad", plugins="absent")))
    result = CliRunner().invoke(main, ["validate", "-f", str(tmp_path), "-o", "json"])
    (finding,) = json.loads(result.stdout)
    assert result.exit_code == 1
    assert "KongPlugin default/absent does not exist" in finding.pop("cause")
    where = {"file": str(tmp_path / "bad.yaml"), "kind": "Ingress", "namespace": "default", "name": "bad"}
    assert finding == where | {"severity": "error"}


def test_a_warning_fails_unless_it_is_allowed():
    assert "Ingress default/web: warning: Service default/a does not exist" in validate(o.ingress()).stdout
    assert [validate(o.ingress(), options=each).exit_code for each in ([], ["--allow-warnings"])] == [1, 0]


GUARDED = [o.backend(), o.ingress(plugins="guard"), o.plugin("guard", "pre-function")]
UNLABELLED_CA = [
    o.backend(protocol="https", tls_verify="true", ca_certificates_configmaps="ca"),
    o.ingress(),
    m.resource("v1", "ConfigMap", "ca", data={"ca.crt": ""}),
]
FACADE = m.resource("incubator.ingress-controller.konghq.com/v1alpha1", "KongServiceFacade", "facade")


@pytest.mark.parametrize(
    ("manifests", "options", "cause"),
    [
        (GUARDED, ["--deny-plugins", "pre-function"], "denied"),
        (GUARDED, ["--plugins", "key-auth,acl"], "not installed"),
        (GUARDED, ["--dialect", "caddy"], "needs Kong"),
        (FACADE, [], "not served"),
        (o.ingress() | {"kind": "ingress"}, [], "as kind Ingress"),
        (o.ingress() | {"apiVersion": "extensions/v1beta1"}, [], "networking.k8s.io/v1"),
        (UNLABELLED_CA, [], "lacks the label"),
        (o.ingress(path_type="prefix"), [], "pathType"),
        (m.secret("s", {}) | {"data": {"key": "MARKER"}}, [], "cannot be read"),
        (
            [
                m.gateway_class(),
                m.gateway(),
                o.backend(),
                m.httproute("r", "a", {"name": "gw", "sectionName": "x"}),
            ],
            [],
            "HTTPRoute default/r: error",
        ),
    ],
)
def test_validate_finds(manifests, options, cause):
    result = validate(manifests, options=options)
    assert (result.exit_code, cause in result.stdout, "MARKER" in result.output) == (1, True, False)


def test_validate_says_when_nothing_is_of_our_class():
    assert "Nothing here" in validate(o.ingress(), options=["--ingress-class", "other"]).stderr


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(40))
UNREADABLE = {
    "aliases expand": BOMB,
    "no complete anchor": "a: &a [*a]",
    "nest": "[" * 200_000,
    "not valid YAML at line 2": "a: b\n\tc: MARKER",
    "given twice": yaml.safe_dump(OBJECTS[0]) * 2,
    "not UTF-8": "kind: caf\u00e9 au lait".encode("cp1252"),
    "holds no manifests": "# nothing\n",
    "apiVersion and a kind": "replicas: 3",
    "metadata.name must be": yaml.safe_dump(o.ingress("My Ingress")),
    "no metadata.name": "{apiVersion: v1, kind: Service}",
    "The rest was not read": "[" + "1," * 1000 + "]",
    "annotations.konghq.com/strip-path": yaml.safe_dump(o.ingress(strip_path=True)),
    "with other content": yaml.safe_dump_all([o.ingress(), o.ingress(to="b")]),
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_input_that_cannot_be_read_is_refused_with_its_cause(cause):
    result = run("validate", UNREADABLE[cause])
    assert (result.exit_code, result.stdout) == (2, "")
    assert "standard input" in result.stderr
    assert cause in result.stderr
    assert "MARKER" not in result.stderr


def test_every_oversized_or_missing_file_is_named(tmp_path):
    with (tmp_path / "huge.yaml").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    result = CliRunner().invoke(main, ["translate", "-f", str(tmp_path), "-f", str(tmp_path / "absent.yaml")])
    assert result.exit_code == 2
    assert "huge.yaml: it is larger than 64 MiB" in result.stderr
    assert "absent.yaml: No such file" in result.stderr


def test_a_number_beyond_64_bits_is_read_alike_from_yaml_and_json():
    objects = [*o.backend(), o.ingress(plugins="limit"), o.plugin("limit", "rate-limiting", {"year": 10**20})]
    from_json = run("translate", json.dumps(objects))
    assert (from_json.exit_code, from_json.stderr) == (0, "")
    assert run("translate", yaml.safe_dump_all(objects)).stdout == from_json.stdout


def test_an_old_api_version_is_one_error_among_the_others():
    old = o.ingress("old", "/old") | {"apiVersion": "networking.k8s.io/v1beta1"}
    result = validate(o.backend(), o.ingress(plugins="absent"), old)
    about_old, about_web, total = result.stdout.splitlines()
    assert (result.exit_code, total[:8]) == (1, "2 errors")
    assert "Ingress default/old: error" in about_old and "of apiVersion networking.k8s.io/v1" in about_old
    assert "KongPlugin default/absent does not exist" in about_web


def test_an_object_that_no_api_server_would_take_is_not_read():
    result = run("validate", json.dumps(m.service("a") | {"spec": {"ports": [{}] * 2**21}}))
    assert result.exit_code == 1 and "takes up to 3 MiB" in result.stdout


def test_a_long_list_of_faults_is_told_by_its_first():
    result = validate(m.service("a") | {"spec": {"ports": [1] * 1000}})
    assert "spec.ports.0" in result.stdout and "spec.ports.1" not in result.stdout


def test_a_list_is_read_no_further_than_its_limit():
    result = run("validate", json.dumps(m.service("a") | {"spec": {"externalIPs": [""] * 100_001}}))
    assert result.exit_code == 1 and "at most 100000 items" in result.stdout
