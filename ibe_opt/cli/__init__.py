"""The `ibe-opt` command. A subcommand is `command` in the module of its name; its body imports the library."""

import gc
from importlib import import_module
from typing import Any

import click

from ibe_opt import __version__
from ibe_opt.cli import failures, terminal

COMMANDS = (
    "init",
    "check",
    "solve",
    "explain",
    "evaluate",
    "compare",
    "forecast",
    "collect",
    "export",
    "experiment",
    "meta",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"ibe_opt.cli.{cmd_name}").command
        command.name = cmd_name
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from ibe_opt.errors import suggestion

            ctx.fail(f"No such command {args[0]!r}. {suggestion(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with failures.explained(), terminal.showing_progress():
            return super().invoke(ctx)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the whole process."""
        terminal.prepare_streams()
        # Importing the numerical libraries makes many objects and no garbage, so collect rarely, and not at exit.
        gc.set_threshold(200_000, 20, 20)
        try:
            return super().__call__(*args, **kwargs)
        finally:
            gc.freeze()


@click.group(
    "ibe-opt", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="ibe-opt", message="%(prog)s %(version)s")
def main() -> None:
    """Estimate a target's transitions from a source model and a short log, plan robustly, and say how far to trust it.

    Results go to standard output; notes, progress and errors to standard error.
    Exit status: 0 done, 2 bad input, 1 a solver failed.
    """
