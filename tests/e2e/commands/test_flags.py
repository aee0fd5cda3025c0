import re
import subprocess
import sys
from pathlib import Path

import pytest

from controlplane.admin.address import Address
from controlplane.app.settings.flags import BadSettings, read_settings
from controlplane.app.settings.settings import Settings
from controlplane.cli import flags_page
from controlplane.cli.run_command import command
from controlplane.resources.base import Key
from controlplane.resources.kinds import KINDS

REPOSITORY = Path(__file__).parents[3]

# What Kong's charts give the controller's container. They pass no arguments.
CHART = {
    "POD_NAME": "r-controller-0",
    "POD_NAMESPACE": "kong",
    "CONTROLLER_ADMISSION_WEBHOOK_LISTEN": "0.0.0.0:8080",
    "CONTROLLER_ELECTION_ID": "kong-ingress-controller-leader-kong",
    "CONTROLLER_INGRESS_CLASS": "kong",
    "CONTROLLER_KONG_ADMIN_TLS_SKIP_VERIFY": "true",
    "CONTROLLER_PUBLISH_SERVICE": "kong/r-gateway-proxy",
}


def read(*arguments, **environment):
    parameters = command.make_context("run", list(arguments)).params
    return read_settings({name.replace("_", "-"): it for name, it in parameters.items()}, environment)


def fleetgate(*arguments):
    argv = [sys.executable, "-m", "controlplane", *arguments]
    return subprocess.run(argv, capture_output=True, text=True, cwd=REPOSITORY)


def test_defaults_are_kics():
    settings, ignored = read()
    assert (settings, ignored) == (Settings(), [])
    assert settings.kong_admin_url == ("http://localhost:8001",)
    assert settings.kong_admin_svc_port_names == ("admin-tls", "kong-admin-tls")
    assert settings.election_id == "5b374a9e.konghq.com"
    assert settings.health_probe_bind_address == Address("", 10254)
    assert settings.admission_webhook_listen is None


@pytest.mark.parametrize(
    ("arguments", "field", "value"),
    [
        (["--shadow"], "shadow", True),
        (["--shadow", "--update-status=false"], "update_status", False),
        (["--update-status=0", "--update-status=T"], "update_status", True),
        (["--term-delay", "1m30s"], "term_delay", 90),
        (["--term-delay=1.5ms"], "term_delay", 0.0015),
        (["--watch-namespace", "a, b", "--watch-namespace=c"], "watch_namespace", ("a", "b", "c")),
        (['--kong-admin-header="A:b,c",D: e:f'], "kong_admin_header", (("A", "b,c"), ("D", "e:f"))),
        (["--kong-admin-svc=kong/admin"], "kong_admin_svc", Key("Service", "kong", "admin")),
        (["--metrics-bind-address=[::1]:9"], "metrics_bind_address", Address("::1", 9)),
        (["--metrics-bind-address=0"], "metrics_bind_address", None),
        (["--log-level=DEBUG"], "log_level", "debug"),
    ],
)
def test_values_are_written_as_in_go(arguments, field, value):
    assert getattr(read(*arguments)[0], field) == value


def test_a_flag_wins_over_its_variable():
    settings, _ = read("--ingress-class=flag", CONTROLLER_INGRESS_CLASS="x", CONTROLLER_WATCH_NAMESPACE="a,b")
    assert (settings.ingress_class, settings.watch_namespace) == ("flag", ("a", "b"))


def test_an_empty_variable_is_empty_text_or_else_unset():
    settings, _ = read(CONTROLLER_CONFIGMAP_LABEL_SELECTOR="", CONTROLLER_UPDATE_STATUS="")
    assert (settings.configmap_label_selector, settings.update_status) == ("", True)


def test_the_environment_of_kongs_charts_is_taken_without_a_warning(tmp_path):
    (file := tmp_path / "tls.pem").touch()
    separate, ignored = read(
        **CHART,
        CONTROLLER_KONG_ADMIN_SVC="kong/r-gateway-admin",
        CONTROLLER_WATCH_NAMESPACE="a,b",
        CONTROLLER_KONG_ADMIN_TLS_CLIENT_CERT_FILE=str(file),
        CONTROLLER_KONG_ADMIN_TLS_CLIENT_KEY_FILE=str(file),
    )
    assert not ignored
    assert separate.kong_admin_svc == Key("Service", "kong", "r-gateway-admin")
    assert separate.admission_webhook_listen == Address("0.0.0.0", 8080)
    sidecar, ignored = read(**CHART, CONTROLLER_KONG_ADMIN_URL="https://localhost:8444")
    assert not ignored
    assert sidecar.kong_admin_url == ("https://localhost:8444",) and sidecar.kong_admin_tls_skip_verify


def test_what_has_no_effect_is_named_once():
    settings, ignored = read(
        "--update-status-on-shutdown",
        "--proxy-sync-seconds=1",
        "--proxy-sync-seconds=2",
        "--konnect-sync-enabled=false",
        "--feature-gates=RewriteURIs=true,FillIDs=true",
        CONTROLLER_INGRES_CLASS="typo",
    )
    assert settings.gate("RewriteURIs")
    assert sorted(each.setting for each in ignored) == [
        "--konnect-sync-enabled",
        "--proxy-sync-seconds",
        "--update-status-on-shutdown",
        "CONTROLLER_INGRES_CLASS",
        "The feature gate FillIDs",
    ]
    assert "CONTROLLER_INGRESS_CLASS" in ignored[-1].reason


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("--konnect-sync-enabled", "--konnect-sync-enabled is not supported"),
        ("--kong-workspace=a", "--kong-workspace is not supported"),
        ("--skip-ca-certificates", "database mode"),
        ("--feature-gates=KongServiceFacade=true", "KongServiceFacade is not supported"),
        ("--feature-gates=Nope=true", "'Nope' is not one of"),
        ("--feature-gates=RewriteURIs", "NAME=true"),
        ("--term-delay=5", "'5' is not a duration"),
        ("--apiserver-qps=nan", "not a number above zero"),
        ("--publish-service=proxy", "NAMESPACE/NAME"),
        ("--kong-admin-url=localhost:8001", "not an http://"),
        ("--kubeconfig=/no/such/file", "cannot be read"),
        ("--kong-admin-svc=a/b --caddy-admin-svc=a/c", "not both"),
        (f"--kong-admin-ca-cert=x --kong-admin-ca-cert-file={__file__}", "not both"),
        ("--kong-admin-tls-client-cert=x", "needs --kong-admin-tls-client-key too"),
        ("--admin-bind-address=:10257", "needs --admin-tls-cert-file"),
        ("--election-lease-duration=5s", "longer than --election-renew-deadline"),
    ],
)
def test_a_wrong_setting_is_named(arguments, says):
    with pytest.raises(BadSettings, match=re.escape(says)):
        read(*arguments.split())


def test_a_secret_value_is_never_quoted():
    with pytest.raises(BadSettings, match="CONTROLLER_KONG_ADMIN_HEADER") as error:
        read(CONTROLLER_KONG_ADMIN_HEADER="hunter2")
    assert "hunter2" not in str(error.value)
    settings, _ = read("--kong-admin-token=hunter2", "--kong-admin-header=A:hunter2")
    assert "hunter2" not in repr(settings)
    assert settings.kong_admin_headers() == {"A": "hunter2", "Kong-Admin-Token": "hunter2"}


def test_every_kind_has_its_switch():
    assert [kind.kind for kind in KINDS if not Settings().watches(kind.switch)] == ["ListenerSet"]


def test_a_wrong_flag_gets_one_line():
    result = fleetgate("run", "--kong-admin-scv=a/b")
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert "--kong-admin-scv" in line and "--kong-admin-svc" in line


def test_the_reference_is_current():
    stored = (REPOSITORY / "docs/reference/flags.md").read_text()
    assert stored == flags_page.page(), "run: python -m controlplane.cli.flags_page > docs/reference/flags.md"
