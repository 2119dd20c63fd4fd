"""`ibe-opt init`: a first case."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from ibe_opt.cli import options, terminal


@click.command()
@click.option("--source", type=options.FILE, help="The related model: a table, matrix, log, panel, .npz or .tra.")
@click.option("--target", type=options.FILE, help="The log, panel or counts from the environment to plan for.")
@click.option("--example", metavar="NAME", help="Copy a case that comes with ibe-opt, with the files that it needs.")
@click.option("--list", "list_examples", is_flag=True, help="List the examples.")
@click.option("--schema", is_flag=True, help="Print the case file's JSON Schema, for editors.")
@click.option(
    "--out",
    "-o",
    type=click.Path(path_type=Path),
    help="The case to write (case.yml by default), or the folder for an example (this one by default).",
)
@options.overrides
def command(
    source: Path | None,
    target: Path | None,
    example: str | None,
    list_examples: bool,
    schema: bool,
    out: Path | None,
    overrides: Sequence[str],
) -> None:
    """Write a commented case that runs, for your files or from an example. Nothing is overwritten."""
    if sum((source is not None, example is not None, list_examples, schema)) != 1:
        raise click.UsageError("Give one of --source FILE (with --target FILE), --example NAME, --list and --schema.")
    if source is None and (target is not None or overrides):
        raise click.UsageError("--target and --set go with --source.")
    if source is not None:
        _start(source, target, out or Path("case.yml"), overrides)
    elif example is not None:
        _copy(example, out or Path())
    elif list_examples:
        from ibe_opt.case.examples import example_names

        for name in example_names():
            terminal.show(name)
    else:
        import json

        from ibe_opt.case.json_schema import json_schema

        click.echo(json.dumps(json_schema(), indent=2))


def _start(source: Path, target: Path | None, out: Path, overrides: Sequence[str]) -> None:
    from ibe_opt.case.examples import check_is_new, write_new
    from ibe_opt.case.starter import starter_case
    from ibe_opt.errors import InputError

    out = out / "case.yml" if out.is_dir() else out
    check_is_new(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        text, notes = starter_case(source, target, out.parent, overrides)
    except InputError as error:
        raise InputError(
            f"{error}\nNo case was written. Correct the file, or add a key with --set, as in "
            "`--set source.sheet=NAME`, `--set target.step=1y` or `--set target.where.site=north`."
        ) from error
    write_new(out, text.encode())
    terminal.tell_notes(notes)
    terminal.show(f"Wrote {out}. Read it through, then run: ibe-opt solve {shlex.quote(str(out))}")


def _copy(name: str, folder: Path) -> None:
    from ibe_opt.case.examples import copy_example

    paths = copy_example(name, folder)
    for path in paths:
        terminal.show(f"Wrote {path}")
    case = paths[0].relative_to(folder)
    verb = {"experiments": "experiment", "meta": "meta"}.get(case.parts[1])
    default = f"ibe-opt {verb} {case} --out results" if verb else f"ibe-opt solve {case}"
    commands = re.findall(r"^#\s+((?:ibe-opt|python|pip) .*)$", paths[0].read_text(encoding="utf-8"), re.MULTILINE)
    terminal.show("Then run:" if folder == Path() else f"Then run, in {folder}:")
    for line in commands or [default]:
        terminal.show(f"  {line}")
