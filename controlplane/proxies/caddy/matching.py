"""Where Caddy's matching differs from the specs'."""

import re
from urllib.parse import unquote

from controlplane.model.routes import FieldMatch
from controlplane.proxies.matching import Trial

_NOT_A_QUERY_TO_GO = re.compile(";|%(?![0-9A-Fa-f]{2})")


class CaddyTrial(Trial):
    def comparable(self, path: str) -> str:
        for escape in ("%21", "%27", "%28", "%29", "%2A", "%5B", "%5D"):  # Caddy takes these either way.
            path = path.replace(escape, unquote(escape))
        return path

    def has_parameter(self, wanted: FieldMatch) -> bool:
        if _NOT_A_QUERY_TO_GO.search(self.request.query):
            return False
        values = [value for name, value in self.query if name == wanted.name]
        if values and (wanted.regex or "*" in wanted.values):
            return self.has_field(wanted, [(wanted.name, ",".join(values))])
        return super().has_parameter(wanted)
