"""Runs the HTTP server of `serve` or `label`, on the address that the command's options give."""

import gc
import socket
from argparse import Namespace
from typing import Any

from cond_attention.errors import InputError, needing_extra
from cond_attention.runtime.console import say


def listening(args: Namespace) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in args.host else socket.AF_INET
        return socket.create_server((args.host, args.port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Could not listen on {args.host}:{args.port} ({error}); change --port or --host."
        ) from error


def serve(application: Any, listener: socket.socket, args: Namespace, purpose: str) -> None:
    """Prints the page's address with its `purpose`, and answers requests until it is stopped."""
    with needing_extra("serve"):
        import uvicorn

        from cond_attention.shipping.origins import OwnOriginOnly

    gc.freeze()
    # Restore Python's default threshold, since a request's garbage may hold a whole photo.
    gc.set_threshold(700)
    host = f"[{args.host}]" if ":" in args.host else args.host
    say(f"Open http://{host}:{listener.getsockname()[1]}/ {purpose}. Ctrl-C stops.")
    guarded = OwnOriginOnly(application, args.host, args.allow_host)
    config = uvicorn.Config(guarded, log_level="warning", timeout_graceful_shutdown=3)
    uvicorn.Server(config).run([listener])
