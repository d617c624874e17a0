"""The operator's log. ERROR is kept for what needs attention, since people alert on it."""

import logging

_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"


def retries_are_warnings(record: logging.LogRecord) -> bool:
    """kopf logs an error for each request that it will retry, such as the 429 with which a new CRD is first served.

    It logs another when it gives up, and that one stays an error.
    """
    if record.name.startswith("kopf.") and "failed; will retry" in record.getMessage():
        record.levelno, record.levelname = logging.WARNING, "WARNING"
    return True


def configure(*, verbose: bool) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(retries_are_warnings)
    logging.basicConfig(level=logging.INFO, format=_FORMAT, handlers=[handler])
    logging.getLogger("kopf").setLevel(logging.DEBUG if verbose else logging.WARNING)
