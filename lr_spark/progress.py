"""Progress goes to the `lr_spark` logger; a terminal shows the records marked `status` on one live line."""

import logging

log = logging.getLogger("lr_spark")


def status(message: str) -> None:
    log.info("%s", message, extra={"status": True})
