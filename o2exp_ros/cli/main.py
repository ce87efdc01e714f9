"""The `o2exp` command. Each command imports what it needs when it runs, so that help and errors come fast."""

import logging
import signal
import sys
from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand

from o2exp_ros.cli import (
    backup,
    bench,
    calibrate,
    check,
    classes,
    demo,
    detect,
    evaluate,
    explore,
    fetch,
    live,
    name,
    outline,
    results,
    review,
    teach,
    train,
)
from o2exp_ros.config.errors import BAD_INPUT_STATUS, InputError
from o2exp_ros.config.process import prepare_process
from o2exp_ros.sources.files import in_words


class _Command(TyperCommand):
    """Of an option that is given twice, the parser would silently keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise InputError(f"{option.opts[0]} is given {times} times, but takes one value")
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Detect known animals in underwater video, discover new ones, and learn them during the dive.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_DIVING = (demo.demo, fetch.fetch, check.check, live.live, explore.explore, detect.detect, teach.teach)
_RESULTS = (
    classes.classes,
    classes.samples,
    classes.recordings,
    results.console,
    *review.COMMANDS,
    results.report,
    results.export,
    backup.backup,
)
_MODELS = (outline.outline, name.name, train.train, calibrate.calibrate, evaluate.evaluate, bench.bench)
for command in (*_DIVING, *_RESULTS, *_MODELS):
    app.command(cls=_Command)(command)


def main() -> None:
    prepare_process()
    logging.basicConfig(format="o2exp: %(message)s")
    logging.getLogger("o2exp_ros.inference").setLevel(logging.INFO)
    logging.getLogger("timm").setLevel(logging.ERROR)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:  # as under nohup
            signal.signal(ending, signal.default_int_handler)
    try:
        app(prog_name="o2exp")
    except (InputError, OSError) as error:
        print("o2exp:", " ".join(in_words(error).splitlines()), file=sys.stderr)
        sys.exit(BAD_INPUT_STATUS)
