"""TRANSITIONAL: the gateway's names for parts of `common.http`."""

from apex_refinery.common import http
from apex_refinery.engine.errors import Halt
from apex_refinery.engine.runners.http import halt_for

SECONDS_TO_CONNECT = http.SECONDS_TO_CONNECT


def proxy_for(url: str) -> str | None:
    try:
        return http.proxy_for(url)
    except http.Unreachable as error:
        raise halt_for(error) from None


def unreachable(error: Exception, url: str) -> Halt | None:
    found = http.explain(error, url, None)
    return halt_for(found) if isinstance(found, http.Unreachable) else None
