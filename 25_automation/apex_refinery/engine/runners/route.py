"""The way to a server: which proxy is used, and what to do when no connection comes about."""

from urllib.parse import urlsplit

from apex_refinery.engine.runners.interface import Halt

SECONDS_TO_CONNECT = 30
_CHECK_THE_PROXY = "Correct HTTPS_PROXY, HTTP_PROXY or ALL_PROXY, or put the server in NO_PROXY"


def proxy_for(url: str) -> str | None:
    """Looked up once. aiohttp's own `trust_env` does it for every request, and reads `.netrc` too."""
    parts = urlsplit(url)
    if parts.hostname in ("localhost", "127.0.0.1", "::1"):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = {} if proxy_bypass(parts.netloc) else getproxies()
    if not (proxy := proxies.get(parts.scheme) or proxies.get("all")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise _halt(url, "its proxy is not an http or https proxy", _CHECK_THE_PROXY)
    return proxy


def unreachable(error: Exception, url: str) -> Halt | None:
    """None where the request may have arrived. aiohttp's own wording can hold a proxy's password."""
    import aiohttp

    remedy = "Start the server or correct `base_url`"
    match error:
        case aiohttp.ClientHttpProxyError():
            return _halt(url, f"the proxy answered HTTP {error.status}", _CHECK_THE_PROXY)
        case aiohttp.ClientProxyConnectionError() | aiohttp.InvalidURL():
            return _halt(url, "its proxy cannot be reached", _CHECK_THE_PROXY)
        case aiohttp.ClientConnectorCertificateError():
            trust = "Correct `base_url`, or name your own authority's certificate in SSL_CERT_FILE"
            return _halt(url, str(error.certificate_error), trust)
        case aiohttp.ClientConnectorError():
            return _halt(url, str(error.os_error), remedy)
        case aiohttp.ConnectionTimeoutError():
            return _halt(url, f"no connection within {SECONDS_TO_CONNECT} seconds", remedy)
    return None


def _halt(url: str, reason: str, remedy: str) -> Halt:
    return Halt(f"Cannot reach {url}: {reason}.", f"{remedy}, then run again to resume.")
