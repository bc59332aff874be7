"""`cond-attention tables`: lists the papers' tables, estimates one's cost, or reproduces it."""

import json
import shlex
from argparse import Namespace

from cond_attention.errors import InputError
from cond_attention.runtime.console import say
from cond_attention.runtime.process import check_data_libraries
from cond_attention.settings.loading import names_in
from cond_attention.storage.files import absolute
from cond_attention.tables.definitions import TABLES, check_overrides, get_table


def run(args: Namespace) -> int:
    if args.list:
        tables = map(get_table, [args.name] if args.name else names_in(TABLES))
        listed = {
            table.name: [{"row": row.name, "config": row.config} for row in table.rows]
            for table in tables
        }
        lines = (
            f"{name}\t{entry['row']}\t{entry['config']}"
            for name in listed
            for entry in listed[name]
        )
        say(json.dumps(listed) if args.json else "\n".join(lines))
        return 0
    if not args.name:
        raise InputError(f"Name a table, or a file: {', '.join(names_in(TABLES))}.")
    if args.json or args.seeds < 1:
        raise InputError("--json goes with --list, and --seeds must be above 0.")

    check_data_libraries()
    # These are imported here so that --list does not have to import tfds.
    from cond_attention.tables.command import Request, make_table
    from cond_attention.tables.estimate import dry_run

    overrides = args.overrides | ({"data.path": args.data} if args.data else {})
    table, rows = get_table(args.name).select(args.rows)
    check_overrides(table, args.scale, overrides)
    workdir = absolute(args.workdir)
    command = shlex.join(["cond-attention", *args.argv])
    request = Request(table, rows, args.scale, args.seeds, overrides, workdir, command)
    if args.dry_run:
        say(dry_run(request))
        return 0
    return make_table(request)
