"""Structured logs that hold no cell value, row ID, key or password.

The commands call `configure_logs`, which sends structlog's and the libraries' logs through the
filters here. Until then `get_logger` is silent, and leaves a host program's logging alone.
"""

import logging
import re
import sys
import threading
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from twinless.daemon.safe_errors import describe, place

_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")

logging.getLogger("twinless").addHandler(logging.NullHandler())


def get_logger(name: str = "twinless") -> structlog.stdlib.BoundLogger:
    """A logger that neither reads nor changes the host program's structlog settings."""
    logger: structlog.stdlib.BoundLogger = structlog.wrap_logger(
        logging.getLogger(name), _PROCESSORS, structlog.stdlib.BoundLogger, context_class=dict
    )
    return logger


def configure_logs(level: str = "info", json: bool | None = None) -> None:
    """Take over this process's logging: to standard error, as JSON lines unless on a terminal."""
    terminal = sys.stderr.isatty()
    render: Processor = structlog.dev.ConsoleRenderer(colors=terminal, pad_event_to=24)
    if json or (json is None and not terminal):
        render = structlog.processors.JSONRenderer()
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[_withhold_message, _withhold_secrets],
            processors=[
                structlog.stdlib.add_log_level,
                structlog.processors.TimeStamper(fmt="iso"),
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                render,
            ],
        )
    )
    threshold = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(handlers=[handler], level=max(threshold, logging.WARNING), force=True)
    logging.getLogger("twinless").setLevel(threshold)
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # a failed write would otherwise print the raw record
    structlog.configure(
        processors=_PROCESSORS,
        wrapper_class=structlog.stdlib.BoundLogger,
        logger_factory=lambda *_: logging.getLogger("twinless"),
    )
    sys.excepthook = lambda _kind, error, _trace: _log_uncaught(error)
    sys.unraisablehook = lambda details: _log_uncaught(details.exc_value)
    threading.excepthook = lambda details: _log_uncaught(details.exc_value)


def _log_uncaught(error: BaseException | None) -> None:
    get_logger().error("uncaught exception", exc_info=error)


def _withhold_message(_logger: Any, _method: str, event: EventDict) -> EventDict:
    """Libraries put URLs, message bodies and statements in their logs; say only who spoke."""
    record = event["_record"]
    event.pop("stack_info", None)
    at = place(record.pathname, record.lineno)
    return {**event, "event": "library message withheld", "logger": record.name, "at": at}


def _withhold_secrets(_logger: Any, _method: str, event: EventDict) -> EventDict:
    raised = event.pop("exc_info", None)
    if raised is True:
        raised = sys.exception()
    if raised := raised[1] if isinstance(raised, tuple) else raised:
        event["exception"] = raised
    for name, value in event.items():
        if isinstance(value, BaseException):
            event[name] = describe(value)
        elif isinstance(value, str):
            event[name] = _CREDENTIALS.sub("", value)
    return event


_PROCESSORS: list[Processor] = [
    structlog.stdlib.filter_by_level,
    structlog.contextvars.merge_contextvars,
    _withhold_secrets,
    # `Logger.exception` would attach the exception again, text and all, for a host's handlers.
    lambda logger, method, event: (
        (event,),
        {"extra": {"_logger": logger, "_name": method}, "exc_info": False},
    ),
]
