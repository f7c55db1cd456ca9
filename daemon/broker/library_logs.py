"""Drops what aio-pika and aiormq log about twinless's connections, and about no others.

They log a traceback for each failed attempt and, when debugging, the contents of messages. A
program that imports twinless may have connections of its own, and wants their logs.
"""

import logging
from contextvars import Context, ContextVar, copy_context
from functools import cache

_ours = ContextVar("twinless_amqp", default=False)


def quiet_context() -> Context:
    """The libraries log nothing from a task that runs in this context, or from its children."""
    _install_filters()
    context = copy_context()
    context.run(_ours.set, True)
    return context


@cache
def _install_filters() -> None:
    # A logger's filter does not see the records of the loggers below it.
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if name.split(".")[0] in ("aio_pika", "aiormq") and isinstance(logger, logging.Logger):
            logger.addFilter(lambda _record: not _ours.get())
