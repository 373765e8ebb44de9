"""The Spark session of a command: borrowed or started, kept quiet, and left as it was found."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pyspark import SparkContext
from pyspark.sql import SparkSession

from lr_spark.spark.startup import logging_was_configured, started

IN_UTC: dict[str, object] = {"spark.sql.session.timeZone": "UTC"}  # as for the conditions that run without Spark


def active_session() -> SparkSession | None:
    session = SparkSession.getActiveSession() or SparkSession._instantiatedSession
    return session if session is not None and session.sparkContext._jsc is not None else None


@contextmanager
def session(master: str | None) -> Iterator[SparkSession]:
    """The active session, left as it was found; or a new one, stopped at the end."""
    with ExitStack() as stack:
        spark = active_session()
        if spark is None:
            borrowed = SparkContext._active_spark_context is not None
            spark = SparkSession.builder.getOrCreate() if borrowed else stack.enter_context(started(master))
        stack.enter_context(_quiet(spark))
        yield spark


@contextmanager
def _quiet(spark: SparkSession) -> Iterator[None]:
    """Spark logs a stack trace for each fault in the input; we report them in a line."""
    context = spark.sparkContext
    level = str(context._jvm.org.apache.logging.log4j.LogManager.getRootLogger().getLevel())  # type: ignore[union-attr]
    silence = level != "OFF" and not logging_was_configured(context.getConf())
    loggers = [logging.getLogger(name) for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger")]
    disabled = [logger.disabled for logger in loggers]
    try:
        if silence:
            context.setLogLevel("OFF")
        for logger in loggers:
            logger.disabled = True
        yield
    finally:
        if silence:
            context.setLogLevel(level)
        for logger, was in zip(loggers, disabled, strict=True):
            logger.disabled = was


def private_copy(spark: SparkSession, settings: dict[str, object]) -> SparkSession:
    """A session with the same catalog, views and settings, whose changes nobody else sees."""
    copy = SparkSession(spark.sparkContext, spark._jsparkSession.cloneSession())
    for key, value in settings.items():
        copy.conf.set(key, str(value))
    return copy
