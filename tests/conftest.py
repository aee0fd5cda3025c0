"""Moves the test run into a sandbox before any test is collected. See docs/reference/sandbox.md."""

import os

import pytest

from tests.support.sandbox import namespace, state


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    if state.is_turned_off():
        os.environ["KUBECONFIG"] = os.devnull  # As in a sandbox: no command may find the user's cluster.
    elif hasattr(config, "workerinput"):
        namespace.isolate()  # A pytest-xdist worker, in the sandbox of the run that started it.
    elif not namespace.is_entered():
        # The new process must inherit the real terminal, not pytest's capture files.
        if capture := config.pluginmanager.getplugin("capturemanager"):
            capture.stop_global_capturing()
        namespace.enter()
    config.pluginmanager.import_plugin("tests.support.sandbox.fixtures")
