"""The Gateway API, and Kong's TCP and UDP ingresses."""

from collections.abc import Callable
from typing import Any

from controlplane.translate.outcome import Outcome
from controlplane.translate.view import View

TRANSLATORS: dict[str, Callable[[View, Any], Outcome | None]] = {}
