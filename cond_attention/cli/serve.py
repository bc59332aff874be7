"""`cond-attention serve`: serves a model over HTTP, with a web page for trying it."""

from argparse import Namespace
from pathlib import PurePath

from cond_attention.cli.listening import listening, serve
from cond_attention.cli.loading import configured
from cond_attention.errors import needing_extra


def run(args: Namespace) -> None:
    with needing_extra("serve"):
        import python_multipart  # noqa: F401

        from cond_attention.shipping.server import application, warm_up

    with listening(args) as listener:
        model = configured(args)
        warm_up(model)
        serve(application(model, PurePath(args.model).name), listener, args, "to try it")
