"""`cond-attention serve`: serves a model over HTTP, with a web page for trying it."""

import gc
import socket
from argparse import Namespace
from pathlib import PurePath

from cond_attention.cli.loading import configured
from cond_attention.errors import InputError, needing_extra
from cond_attention.runtime.console import say


def run(args: Namespace) -> None:
    with needing_extra("serve"):
        import python_multipart  # noqa: F401
        import uvicorn

        from cond_attention.shipping.origins import OwnOriginOnly
        from cond_attention.shipping.server import application, warm_up

    is_ipv6 = ":" in args.host
    try:
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        listener = socket.create_server((args.host, args.port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Could not listen on {args.host}:{args.port} ({error}); change --port or --host."
        ) from error
    with listener:
        model = configured(args)
        warm_up(model)
        gc.freeze()
        # Restore Python's default threshold, since a request's garbage may hold a whole photo.
        gc.set_threshold(700)
        app = OwnOriginOnly(
            application(model, PurePath(args.model).name), args.host, args.allow_host
        )
        host = f"[{args.host}]" if is_ipv6 else args.host
        say(f"Open http://{host}:{listener.getsockname()[1]}/ to try it. Ctrl-C stops.")
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=3)
        uvicorn.Server(config).run([listener])
