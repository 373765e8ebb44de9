"""The failures that users can act on. Each message names the cause and the remedy."""


class LrSparkError(Exception):
    """A failure that needs no stack trace."""

    exit_code = 1


class InputError(LrSparkError, ValueError):
    """Bad options or bad data."""

    exit_code = 2


class RejectedModel(LrSparkError):
    """The fit did not converge, or failed a quality gate."""

    exit_code = 3


class SourceChanged(InputError):
    """A partition that had to be read again gave other rows."""


class SplitInsideQuotes(LrSparkError):
    """A CSV file may have been cut inside a quoted field, so it must be read from its start."""


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
