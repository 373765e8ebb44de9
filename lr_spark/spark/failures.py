"""Turn Spark's exceptions into a line, where the input or the set-up caused them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from py4j.java_gateway import is_instance_of
from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.errors import AnalysisException, IllegalArgumentException, PySparkException

from lr_spark import errors

BAD_INPUT = re.compile(
    r"FAILED_READ_FILE|MALFORMED_|CAST_INVALID|CANNOT_READ_FILE|CANNOT_MERGE|DATA_SOURCE_NOT_FOUND|not a Parquet file"
    r"|Malformed|FileNotFoundException|UnsupportedFileSystem|ClassNotFoundException|AccessControl|AccessDenied"
    r"|UnknownHost|UnknownStore|NotInMountpoint|Failed to find (the )?data source|Could not read footer"
    r"|PARQUET_TYPE_ILLEGAL|FAILED_JDBC|SQLException"
)


@contextmanager
def plain_errors(secrets: Sequence[str] = ()) -> Iterator[None]:
    """The secrets are looked at only when something fails, so they may still grow."""
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        plain = _translated(error, secrets)
        if plain is None and not any(secret in str(error) for secret in secrets):
            raise
        cause = _root_cause(errors.without_secrets(str(error), secrets))
        raise plain or errors.LrSparkError(f"Spark failed: {cause}") from None


def _root_cause(text: str) -> str:
    causes = re.findall(r"^(?:: |Caused by: )(.*)", text, re.MULTILINE)
    return causes[-1] if causes else text.partition("\n")[0]


def _translated(error: Exception, secrets: Sequence[str]) -> Exception | None:
    text = errors.without_secrets(str(error), secrets)
    if ours := re.search(r"lr_spark\.errors\.(\w+)(?:: (.*))?", text):
        return getattr(errors, ours[1])(ours[2] or "")
    if absent := re.search(r"No module named '(lr_spark|numpy|scipy|pyarrow|pandas)", text):
        return errors.InputError(
            f"The executors' Python has no {absent[1]}. Install it there, or ship what scripts/package builds "
            "with --py-files or --archives."
        )
    if "No space left on device" in text:
        return errors.LrSparkError("A disk that Spark writes to is full. Free some space, or enlarge spark.local.dir.")
    if "No suitable driver" in text:
        return errors.InputError("Spark has no JDBC driver for that URL. Add the driver's jar with --jars.")
    if isinstance(error, AnalysisException | IllegalArgumentException):
        cause = errors.first_line(text)
    elif found := BAD_INPUT.search(text):
        cause = text[found.start() :].splitlines()[0].replace("]", ":", 1)[:400]
    elif isinstance(error, Py4JJavaError) and is_io_failure(error):
        said = errors.first_line(errors.without_secrets(error.java_exception.toString(), secrets)).rstrip(" .")
        return errors.LrSparkError(f"The file system failed: {said}. Check that it is up, and its Hadoop settings.")
    else:
        return None
    cause = cause.partition("SQLSTATE")[0].strip(" .;")
    return errors.InputError(f"Spark cannot use the path or table: {cause}. Check it, --format and --where.")


def is_io_failure(error: Py4JJavaError) -> bool:
    return is_instance_of(SparkContext._gateway, error.java_exception, "java.io.IOException")
