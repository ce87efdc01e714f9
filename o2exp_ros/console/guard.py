"""Keeping other sites, and the rest of the boat, out of the console."""

import hmac
from urllib.parse import urlsplit

from flask import Flask, Response, abort, redirect, request
from werkzeug.wrappers import Response as AnyResponse

_OWN_NAMES = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def guard(app: Flask, host: str, port: int, token: str) -> None:
    cookie = f"o2exp_{port}"  # a browser does not keep two ports' cookies apart

    def is_token(text: str) -> bool:
        return hmac.compare_digest(text.encode(), token.encode())

    @app.before_request
    def admit() -> AnyResponse | None:
        # Another site can point a name of its own at this computer.
        if not token and urlsplit(request.host_url).hostname not in (*_OWN_NAMES, host):
            abort(403, "Open the console at 127.0.0.1.")
        is_visit = request.method == "GET" and request.path == "/"
        foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
        if (foreign and not is_visit) or (request.origin and urlsplit(request.origin).netloc != request.host):
            abort(403, "Another site cannot use the console.")
        if (
            request.method == "POST" and not request.is_json
        ):  # a form on another site could send anything else
            abort(415)
        if token and is_visit and is_token(request.args.get("token", "")):
            welcome = redirect("/")
            welcome.set_cookie(cookie, token, httponly=True, samesite="Lax")
            return welcome
        if token and not is_token(request.cookies.get(cookie, "")):
            abort(403, "Open the address that o2exp printed, with its token.")
        return None

    @app.after_request
    def seal(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response
