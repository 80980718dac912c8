"""The page at `/` and MCP at `/mcp`, for this machine's own browsers and programs alone."""

import re
import socket
from contextlib import suppress

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from graphqa.api.asking import Corpus
from graphqa.errors import GraphQAError
from graphqa.explain.page import TEMPLATES
from graphqa.serving.tools import mcp_server

_MOST_REQUEST_BYTES = 256 << 10  # twice the longest question, with every character escaped
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_PRIVATE = {"Cache-Control": "no-store", "X-Frame-Options": "DENY"}


def serve_on(listener: socket.socket, corpus: Corpus) -> None:
    def home(request: Request) -> Response:
        if question := request.query_params.get("q", "").strip():
            return _page(corpus.page(question, served=True))
        return _page(_render("home.html", status=corpus.status()))

    def passage(request: Request) -> Response:
        return _page(
            _render("passage.html", context=corpus.get(request.query_params.get("id", "")))
        )

    def mistake(request: Request, error: Exception) -> Response:
        return _page(_render("home.html", request.query_params.get("q", ""), error=error), 400)

    app = mcp_server(corpus).streamable_http_app(
        json_response=True,
        stateless_http=True,
        max_request_body_size=_MOST_REQUEST_BYTES,
        # `_guarded` checks more, and covers the pages too.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    app.add_route("/", home)
    app.add_route("/passage", passage)
    app.add_exception_handler(GraphQAError, mistake)
    config = uvicorn.Config(
        _guarded(app),
        http="h11",  # the other parser has no limit on a request's head
        h11_max_incomplete_event_size=_MOST_REQUEST_BYTES,
        ws="none",
        log_config=None,
        timeout_graceful_shutdown=2,
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _guarded(app: ASGIApp) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        refusal = _refusal(scope) if scope["type"] == "http" else None
        await (refusal or app)(scope, receive, send)

    return guard


def _refusal(scope: Scope) -> Response | None:
    """Any site can make a browser send requests to loopback, under its own name too."""
    headers = Headers(scope=scope)
    host = ",".join(headers.getlist("host")).lower()
    if not _LOOPBACK.fullmatch(host):
        return PlainTextResponse("graphqa answers only as 127.0.0.1 or localhost.", 421)
    # An image or a link brings no Origin. Another site may link to the box, but not ask.
    from_elsewhere = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    origins = {*headers.getlist("origin")} - {f"http://{host}"}
    if origins or (from_elsewhere and scope["query_string"]):
        return PlainTextResponse("graphqa answers no other site.", 403)
    if len(scope["query_string"]) > _MOST_REQUEST_BYTES:
        return PlainTextResponse("That address is too long.", 414)
    return None


def _render(template: str, question: str = "", **values: object) -> str:
    return TEMPLATES.get_template(template).render(question=question, served=True, **values)


def _page(html: str, status: int = 200) -> Response:
    return HTMLResponse(html.encode(errors="replace"), status, _PRIVATE)
