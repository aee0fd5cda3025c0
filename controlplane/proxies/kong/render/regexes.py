"""Users' regexes, checked by the engine that the router has: PCRE2 for `traditional`, else Rust's."""

import re
from functools import lru_cache

import pcre2
from pydantic_core import SchemaError, SchemaValidator, core_schema

from controlplane.model.dialect import Router
from controlplane.model.regexes.syntax import unbuilt
from controlplane.proxies.kong.render.quoting import OLD_PORT_FIELD

MAX_REGEX_LENGTH = 4096
_CAPITAL_SYNTAX = re.compile(r"\\[A-Z]|\(\?[a-z-]*[A-Z]")


def regex_fault(router: Router | None, pattern: str) -> str | None:
    if len(pattern) > MAX_REGEX_LENGTH:
        return f"it is longer than {MAX_REGEX_LENGTH} characters"
    if "\0" in pattern:
        return "it holds a NUL character"
    if router == "traditional":
        return _pcre_fault(pattern)
    if OLD_PORT_FIELD.search(pattern):
        return r"Kong would rewrite its text net.port; write net\.port"
    return _rust_fault(pattern)


def path_regex_fault(router: Router | None, pattern: str, rendered: str) -> str | None:
    """`rendered` is the pattern as Kong gets it. One that `traditional` cannot run fails every request."""
    if fault := regex_fault(router, pattern):
        return fault
    if router == "expressions":
        return _rust_fault(rendered)
    if re.search("%(?![0-9A-Fa-f]{2})", rendered):
        return r"Kong takes a percent sign for a broken escape; write \x25"
    if "//" in rendered:
        return "Kong allows no two slashes in a row"
    if router == "traditional_compatible":
        if re.search(r"(?<!\()\?<|\\\(\?<", pattern):
            return r"Kong would rewrite its text ?<; write \x3c for the bracket"
        return _rust_fault(rendered) or _pcre_fault(rendered)
    return _pcre_fault(f"{rendered}(?<uri_postfix>.*)")


def header_regex_fault(router: Router | None, pattern: str) -> str | None:
    if router == "traditional_compatible" and _CAPITAL_SYNTAX.search(pattern.replace("\\\\", "")):
        return r"this router puts it in lower case, which changes escapes such as \D"
    return regex_fault(router, pattern.lower() if router == "traditional_compatible" else pattern)


@lru_cache(maxsize=1024)
def _rust_fault(pattern: str) -> str | None:
    """Its size is for translation to limit: building a large one takes seconds."""
    try:
        SchemaValidator(core_schema.str_schema(pattern=unbuilt(pattern), regex_engine="rust-regex"))
    except SchemaError as error:
        return str(error).splitlines()[-1].strip().removeprefix("error: ")
    return None


@lru_cache(maxsize=1024)
def _pcre_fault(pattern: str) -> str | None:
    try:
        pcre2.compile(pattern.encode(), jit=False)
    except pcre2.PatternError as error:
        return str(error).rpartition("; ")[2]
    return None
