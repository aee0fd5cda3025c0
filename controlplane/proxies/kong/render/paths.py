"""Path matches as regexes that mean the same to PCRE and to Rust's regex."""

from controlplane.model.routes import Path, Route
from controlplane.proxies.kong.render.quoting import normal_path, regex_literal


def captures_rest(route: Route) -> bool:
    """Whether a rewrite needs what follows the matched prefix, as the regex's first group."""
    change = route.handling.rewrite_path
    return change is not None and change.type == "prefix"


def path_regex(route: Route) -> str:
    return regex_of(route.match.path, with_rest=captures_rest(route))


def regex_of(path: Path, *, with_rest: bool = False) -> str:
    """It starts with a slash, as the traditional routers demand, and is to be anchored at the start."""
    kind, value = path
    if kind == "regex":
        value = value.removeprefix("^")
        return value if value.startswith("/") and "|" not in value else f"/{{0}}(?:{value})"
    literal = regex_literal(normal_path(value))
    if kind == "exact":
        return literal + (r"()\z" if with_rest else r"\z")
    if kind == "starts_with" or value == "/":
        return literal + ("((?s:.*))" if with_rest else "")
    return literal + (r"(\z|/(?s:.*))" if with_rest else r"(?:/|\z)")


def any_regex(patterns: tuple[str, ...]) -> str:
    return patterns[0] if len(patterns) == 1 else "|".join(f"(?:{pattern})" for pattern in patterns)
