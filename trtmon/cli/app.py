"""The commands. Each is a function in a module of its own, which imports what is slow only when it runs."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Annotated

import typer

from trtmon import __version__
from trtmon.cli.check import check
from trtmon.cli.demo import demo
from trtmon.cli.doctor import doctor
from trtmon.cli.status import status, top

app = typer.Typer(
    name="trtmon",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"trtmon {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Shows where a TensorRT or CUDA worker's GPU memory is, whether it leaks, and which call is stuck."""


def _list(name: str, summary: str) -> None:
    """List a command that parses its own arguments, in `main(argv)` of its module, to do without typer."""

    def forward(context: typer.Context) -> None:
        main: Callable[[list[str]], int] = import_module(f"trtmon.cli.{name}").main
        raise typer.Exit(main(context.args))

    settings = {"allow_extra_args": True, "ignore_unknown_options": True}
    app.command(name, help=summary, add_help_option=False, context_settings=settings)(forward)


_list("serve", "Run the daemon.")
_list("run", "Run a command with monitoring on in every Python process under it.")
_list("probe", "Exit 1 if the daemon says that a gate fails.")
app.command(context_settings={"allow_interspersed_args": False})(check)
app.command()(top)
app.command()(status)
app.command()(doctor)
app.command()(demo)
