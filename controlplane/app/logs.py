"""Logging, ours and our libraries', as one line of text or JSON for each record."""

import json
import logging
import re
import sys

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

# KIC's levels. It has no `warning`, so at `error` it says nothing less grave, and nor do we.
LEVELS = {"trace": logging.DEBUG, "debug": logging.DEBUG, "info": logging.INFO, "error": logging.ERROR}

_BARE_VALUE = re.compile(r"[A-Za-z0-9_./:@*+,\[\]-]+")


def configure(level: str, log_format: str) -> None:
    shared: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.format_exc_info,
        structlog.processors.EventRenamer("msg"),
    ]
    render = _as_json if log_format == "json" else _as_text
    structlog.configure(
        processors=[*shared, render],
        wrapper_class=structlog.make_filtering_bound_logger(LEVELS[level]),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )

    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name, *shared], processor=render
        )
    )
    # Below warnings, HTTP and Kubernetes libraries log headers and bodies, which hold Secret values.
    logging.basicConfig(handlers=[handler], level=max(LEVELS[level], logging.WARNING), force=True)
    logging.captureWarnings(True)


def _as_json(logger: WrappedLogger, method: str, event: EventDict) -> str:
    head = {name: event.pop(name) for name in ("time", "level", "msg")}
    return json.dumps(head | {name: _plain(value) for name, value in event.items()}, default=str)


def _as_text(logger: WrappedLogger, method: str, event: EventDict) -> str:
    time, level, message = event.pop("time"), event.pop("level"), str(event.pop("msg"))
    trace = event.pop("exception", "")
    words = [time, f"{level:<7}", _escaped(message)]
    words += [f"{name}={_quoted(str(value))}" for name, value in event.items()]
    # A traceback quotes users' text too. Indented, no line of it can pass for a record.
    return "\n    ".join([" ".join(words), *map(_escaped, trace.splitlines())])


def _plain(value: object) -> object:
    """Keys and addresses are named tuples, and read better as their text than as an array."""
    return str(value) if hasattr(value, "_fields") else value


def _quoted(text: str) -> str:
    return text if _BARE_VALUE.fullmatch(text) else _escaped(json.dumps(text, ensure_ascii=False))


def _escaped(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
