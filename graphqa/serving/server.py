"""`serve`. It imports the extra's packages only when it is called."""

import logging
import socket
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from graphqa.api.asking import Corpus
from graphqa.errors import GraphQAError
from graphqa.storage.files import StrPath

logger = logging.getLogger(__name__)


def serve(
    paths: StrPath | Sequence[StrPath], *, stdio: bool = False, port: int = 8431, **arguments: Any
) -> None:
    """Keeps a `Corpus` loaded, and answers from it until it is interrupted.

    Args:
        stdio: Speak MCP on the standard streams, and listen on no port.
        port: That of the page at `/` and of MCP at `/mcp`, on 127.0.0.1; 0 for any that is free.
        arguments: Those of `Corpus`.
    """
    if not find_spec("mcp"):
        raise GraphQAError("Serving needs the extra `serve`. Run: pip install 'mcp>=2.4,<3'")
    from graphqa.serving.tools import mcp_server
    from graphqa.serving.web import serve_on

    if stdio:
        with suppress(KeyboardInterrupt):
            mcp_server(Corpus(paths, **arguments)).run("stdio")
        return
    with _listener(port) as listener:  # before the slow part
        corpus, address = Corpus(paths, **arguments), "http://{}:{}".format(*listener.getsockname())
        logger.info("Ask at %s/ in a browser. MCP is at %s/mcp. Ctrl-C ends it.", address, address)
        serve_on(listener, corpus)


def _listener(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise GraphQAError(
            f"Cannot listen on port {port}: {error}. Choose another --port."
        ) from None
    # Connections inherit it. Without it, a reply's body waits 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
