"""Structured logs on standard error: for people on a terminal, JSON lines anywhere else."""

import logging
import sys

import structlog


def configure_logs(level: str = "info") -> None:
    """`level` is the job's own. Libraries are heard only when they report an error."""
    stamps: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    renderer: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if sys.stderr.isatty():  # values are quoted, so that a terminal obeys no text of a message
        renderer = structlog.dev.ConsoleRenderer(repr_native_str=True)
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=stamps))
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.getLogger("streamjobs").setLevel(level.upper())
