"""Structured logs that hold no patient data.

Libraries quote header values in their messages, warnings and exceptions. None of that text is
written: a log line says which code spoke, and Habitus describes the event in its own words.
"""

import logging
import sys
import threading
import traceback
from pathlib import Path
from typing import Literal

import structlog

from service.errors import HabitusError

Level = Literal["debug", "info", "warning", "error"]
Format = Literal["text", "json"]

log = structlog.get_logger()


def configure_logging(level: Level = "info", style: Format = "text") -> None:
    """Log to standard error, and keep the text of libraries' messages out of it."""
    renderer: structlog.typing.Processor = (
        structlog.processors.JSONRenderer()
        if style == "json"
        else structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), repr_native_str=True)
    )
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", utc=True),
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_SourceOnly()], force=True)
    logging.captureWarnings(True)
    threading.excepthook = _log_thread_failure


def describe(error: BaseException) -> str:
    """Say what went wrong, without quoting text that Habitus did not write."""
    if isinstance(error, HabitusError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = ", ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames))
    return f"{type(error).__name__} at {places}" if places else type(error).__name__


class _SourceOnly(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.debug("library_message", source=f"{record.name}:{record.lineno}")


def _log_thread_failure(failure: threading.ExceptHookArgs) -> None:
    log.error("thread_failed", reason=describe(failure.exc_value or failure.exc_type()))
