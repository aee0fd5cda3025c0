"""The little Lua that KIC and Fleetgate write into configs: path templates, and a few fixed functions."""

import ast
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import re2

from controlplane.model.routes import Host, Path
from controlplane.proxies.kong.answers.conditions import NotUnderstood

Captures = Mapping[int | str, str | bool]

_STRING = r'"(?:[^"\\]|\\[0-9]{3})*"'
_HOST_TEST = re.compile(rf'(not \()?host(:match\("%\.\.\*"\)|:sub\(-[0-9]+\))? == ({_STRING})\)?')
_TLS_TEST = 'kong.request.get_scheme() == "https"'
_PATH_TEST = re.compile(
    r'(?P<by_segment>\()?kong\.request\.get_path\(\)(?: \.\. "/"\))?(?P<by_start>:sub\(1, [0-9]+\))? == '
    rf"(?P<text>{_STRING})"
)
# A config does not say which socket a request arrives on, so it is taken to be one of the route's own.
_SOCKET_TEST = re.compile(r"kong\.request\.get_port\(\) ~= [0-9]+")
# A tenant writes Lua too, and RE2 cannot be made to backtrack.
_HOST_FILTER = re2.compile(
    r"local host = kong\.request\.get_host\(\) if (.*) then return kong\.response\.error\(404, [^)]*\) end"
)
_EXIT = re.compile(r"return kong\.response\.exit\((50[03])\)")
_FAILING = re.compile(
    r"if math\.random\(\) < ([0-9](?:\.[0-9]+)?(?:e-[0-9]+)?) then return kong\.response\.error\(500\) end"
)
_REDIRECT = re2.compile(
    rf"local scheme = (?:(?P<scheme>{_STRING})|kong\.request\.get_scheme\(\)) "
    rf"local host = (?:(?P<host>{_STRING})|kong\.request\.get_host\(\)) "
    r"local port = (?:(?P<port>[0-9]{1,5})|tonumber\S+ or \S+) if port and .*? end "
    rf"local path = (?:kong\.request\.get_raw_path\(\)|(?P<path>{_STRING})"
    r"(?: \.\. kong\.request\.get_path\(\):sub\((?P<rest>[0-9]{1,5})\):gsub.*?)?) "
    r'if path == "" then .*? '
    r"return kong\.response\.exit\((?P<status>3[0-9]{2}), nil, \{Location = location\}\)"
)
_LONGEST_TEMPLATE = 2048
_IN_PYTHON = {"..": "+", "nil": "None", "+": "?"}  # Lua's own plus is for numbers.


class HostFilter(NamedTuple):
    """Answers 404 to what the router could not leave out of a route."""

    tests: tuple[tuple[Host, bool], ...]  # Each with whether it is the others that are turned away.
    refuses_tls: bool
    paths: tuple[tuple[Host, Path], ...]

    def turns_away(self, name: str, path: str, is_tls: bool) -> bool:
        return (
            (is_tls and self.refuses_tls)
            or any(_is_host(host, name) != others for host, others in self.tests)
            or any(_is_host(host, name) and _is_path(each, path) for host, each in self.paths)
        )


class Exit(NamedTuple):
    status: int


class Failing(NamedTuple):
    share: float


class Redirect(NamedTuple):
    status: int
    scheme: str
    host: str
    port: int
    path: str | None
    rest_from: int  # Where the part of the request's path starts that follows `path`, counted from 1.


Function = HostFilter | Exit | Failing | Redirect


def function_of(code: object) -> Function | None:
    """None for any that we did not write."""
    if not isinstance(code, str):
        return None
    if found := _EXIT.fullmatch(code):
        return Exit(int(found[1]))
    if found := _FAILING.fullmatch(code):
        return Failing(float(found[1]))
    if found := _REDIRECT.fullmatch(code):
        scheme, host, path = (_text(found[name] or "") for name in ("scheme", "host", "path"))
        port, rest = int(found["port"] or 0), int(found["rest"] or 0)
        return Redirect(int(found["status"]), scheme, host, port, path if found["path"] else None, rest)
    if found := _HOST_FILTER.fullmatch(code):
        return _host_filter(found[1].split(" or "))
    return None


def own_functions(config: Mapping[str, Any]) -> tuple[list[Function], list[Function]]:
    """What our own plugin does in their place: before the other plugins, and after them."""
    before: list[Function] = []
    after: list[Function] = []
    if refuse := config.get("refuse"):
        tests = ((Host(**refuse["only_host"]), True),) if refuse.get("only_host") else ()
        paths = tuple((Host(**each["host"]), Path(**each["path"])) for each in refuse.get("places") or ())
        before.append(HostFilter(tests, bool(refuse.get("tls")), paths))
        before += [Exit(refuse["status"])] if refuse.get("status") else []
    if redirect := config.get("redirect"):
        change = redirect.get("path") or {}
        rest_from = 0 if change.get("replaces") is None else change["replaces"] + 1
        origin = redirect.get("scheme") or "", redirect.get("host") or "", redirect.get("port") or 0
        after.append(Redirect(redirect["status"], *origin, change.get("text"), rest_from))
    if share := config.get("failing_share"):
        after.append(Failing(share))
    return before, after


def own_path(parts: list[Mapping[str, Any]], captures: Captures) -> str:
    """As `rewrite_path.lua` builds it."""

    def text_of(part: Mapping[str, Any]) -> str:
        text: str = part.get("text") or ""
        if part.get("group") is None:
            return text
        value = captures.get(part["group"])
        is_there = isinstance(value, str) and (value or part.get("even_empty"))
        return f"{text}{value}" if is_there else part.get("otherwise") or ""

    return "".join(map(text_of, parts))


def _host_filter(parts: list[str]) -> HostFilter | None:
    tests, paths = [], []
    for part in parts:
        first, _, second = part.partition(" and ")
        host, path = _HOST_TEST.fullmatch(first), _PATH_TEST.fullmatch(second)
        if host and not second:
            tests.append(_host_test(host))
        elif host and path and not host[1]:
            text = _text(path["text"])
            plain = Path("starts_with" if path["by_start"] else "exact", text)
            paths.append((_host_test(host)[0], Path("prefix", text[:-1]) if path["by_segment"] else plain))
        elif part != _TLS_TEST and not all(map(_SOCKET_TEST.fullmatch, part.split(" and "))):
            return None
    return HostFilter(tuple(tests), _TLS_TEST in parts, tuple(paths))


def _host_test(found: re.Match[str]) -> tuple[Host, bool]:
    part = found[2] or ""
    return Host("*" * bool(part) + _text(found[3]), one_label="match" in part), bool(found[1])


def _is_host(host: Host, name: str) -> bool:
    if not host.is_wildcard:
        return name == host.name
    return name.partition(".")[2] == host.name[2:] if host.one_label else name.endswith(host.name[1:])


def _is_path(path: Path, text: str) -> bool:
    if path.type == "starts_with":
        return text.startswith(path.value)
    return text == path.value or (path.type == "prefix" and text.startswith(f"{path.value}/"))


def _text(literal: str) -> str:
    data = re.sub(rb"\\([0-9]{3})", lambda found: bytes([int(found[1]) % 256]), literal[1:-1].encode())
    return data.decode(errors="replace")


def rendered(template: str, captures: Captures) -> str:
    """As request-transformer renders it. Raises `NotUnderstood`."""
    parts = _template_parts(template)
    if parts is None:
        raise NotUnderstood
    return "".join(each if isinstance(each, str) else str(_value(each, captures) or "") for each in parts)


@lru_cache(maxsize=1024)
def _template_parts(template: str) -> list[str | ast.expr] | None:
    """What we know of Lua's expressions is Python's too, once a few words are changed."""
    if len(template) > _LONGEST_TEMPLATE:
        return None
    parts: list[str | ast.expr] = []
    rest = template
    while (start := rest.find("$(")) >= 0:
        depth, end = 1, start + 2
        while depth and end < len(rest):
            depth += {"(": 1, ")": -1}.get(rest[end], 0)
            end += 1
        code = re.sub(
            rf"{_STRING}|\.\.|\bnil\b|\+",
            lambda found: _IN_PYTHON.get(found[0]) or repr(_text(found[0])),
            rest[start + 1 : end],
        )
        try:
            parts += [rest[:start], ast.parse(code, mode="eval").body]
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None
        rest = rest[end:]
    return [*parts, rest]


def _value(node: ast.expr, captures: Captures, depth: int = 0) -> object:
    def of(child: ast.expr) -> object:
        if depth > 64:
            raise NotUnderstood
        return _value(child, captures, depth + 1)

    match node:
        case ast.Constant(str() | None as value):
            return value
        case ast.Subscript(ast.Name("uri_captures"), ast.Constant(int() | str() as group)):
            return captures.get(group)
        case ast.Attribute(ast.Name("uri_captures"), name):
            return captures.get(name)
        case ast.Compare(left, [ast.Eq()], [right]):
            return of(left) == of(right)
        case ast.BinOp(left, ast.Add(), right):
            if isinstance(first := of(left), str) and isinstance(second := of(right), str):
                return first + second
        case ast.BoolOp(operator, operands):
            for operand in operands:
                # In Lua an empty string is true.
                if ((result := of(operand)) in (None, False)) == isinstance(operator, ast.And):
                    break
            return result
    raise NotUnderstood
