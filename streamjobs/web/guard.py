"""Who may see the page and the query API, and what a browser may do with them."""

from base64 import b64decode
from contextlib import suppress
from hmac import compare_digest
from ipaddress import ip_address

from aiohttp import web

from streamjobs.config import HttpConfig

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def admit(request: web.Request, http: HttpConfig) -> None:
    """Raise the response that a request gets in place of the one it asked for."""
    if token := http.token and http.token.get_secret_value():
        if not compare_digest(_offered_token(request), token.encode()):
            raise web.HTTPUnauthorized(
                text="give http.token, as a bearer token or as the password",
                headers={"WWW-Authenticate": 'Basic realm="streamjobs", charset="UTF-8"'},
            )
    elif not _is_loopback(http.host):
        raise web.HTTPForbidden(text="off: on a non-loopback address this needs http.token")
    elif not _is_loopback(_host_asked_for(request)):
        # A hostile site can point its own name at 127.0.0.1, and then counts as this origin.
        raise web.HTTPForbidden(text="without http.token, the Host header must name loopback")
    if request.path != "/" and request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        raise web.HTTPForbidden(text="other sites may link to the page, but not use the API")


def _offered_token(request: web.Request) -> bytes:
    """Programs send a bearer token. A browser asks for a user name, unused, and a password."""
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return b64decode(credentials).partition(b":")[2]
        if scheme.lower() == "bearer":
            return credentials.encode()
    return b""


def _host_asked_for(request: web.Request) -> str:
    with suppress(ValueError):
        return request.url.host or ""
    return ""


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
