"""`fleetgate compare` on files."""

import json

import pytest
import yaml
from click.testing import CliRunner

from controlplane.app.offline import build
from controlplane.cli.main import main
from controlplane.cli.manifests import resource_of
from controlplane.proxies.drivers import ASSUMED
from controlplane.proxies.kong.answers.reader import HeldKongConfig
from controlplane.translate.core.options import Options
from tests.support import objects as o
from tests.support.sandbox import manifests as m

SITE = [m.ingress_class(), *o.backend(), o.plugin("auth", "key-auth"), o.ingress(plugins="auth")]


@pytest.fixture
def compare(tmp_path, monkeypatch):
    """Our config for `before` stands for KIC's, as an editor on Windows saves it."""
    monkeypatch.setattr("controlplane.app.logs.configure", lambda *_: None)  # It would outlast the test.
    manifests, saved, dialect = tmp_path / "site.json", tmp_path / "kong.yaml", ASSUMED["kong"]

    def run(*flags, before=SITE):
        config = json.loads(build([*map(resource_of, before)], Options(), dialect).body())
        saved.write_text(yaml.safe_dump(config), encoding="utf-8-sig", newline="\r\n")
        manifests.write_text(json.dumps(SITE))
        files = ["-f", str(manifests), "--kong-config", str(saved), "--dialect", dialect.name]
        return CliRunner().invoke(main, ["compare", *files, *flags])

    return run


@pytest.mark.parametrize(
    ("flag", "code"),
    [
        ("--watch-namespace=default", 0),
        ("--watch-namespace=other", 5),
        ("--enable-controller-kongplugin=false", 5),
        ("--enable-controller-ingress-networkingv1=false", 5),
    ],
)
def test_manifests_that_would_not_be_watched_are_lost(compare, flag, code):
    result = compare(flag)
    assert result.exit_code == code, result.output


def test_a_deleted_cluster_plugin_holds_nothing_where_only_some_namespaces_are_watched(compare):
    before = [*SITE, o.cluster_plugin("everywhere", "bot-detection", is_global=True)]
    result = compare("--watch-namespace=default", before=before)
    assert result.exit_code == 1 and "would go ahead" in result.output, result.output


def test_a_bug_is_unknown_and_quotes_nothing(compare, monkeypatch):
    def failing(*_):
        raise KeyError("hunter2")

    monkeypatch.setattr(HeldKongConfig, "compare", failing)
    result = compare()
    assert result.exit_code == 3 and "KeyError" in result.output and "hunter2" not in result.output
