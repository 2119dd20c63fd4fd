"""The option `--policy`, of every command that has one."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from ibe_opt.cli.options import Command

_NAMES, _ALL = ("baseline", "best"), "all:"
_KINDS = (
    "A table of state and action, and optionally probability and step or from_step; `best`, which `solve` returns; "
    "`baseline`, the policy in use; or all:ACTION."
)


class _Policy(click.ParamType):
    """With `named`, a pair of the name, which may be empty, and the policy."""

    name = "policy"

    def __init__(self, named: bool) -> None:
        self.named = named

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        name, policy = "", value
        if self.named and "=" in value and not _is_policy(value):
            name, policy = value.split("=", 1)
        if not _is_policy(policy):
            self.fail(f"File {policy!r} does not exist. Give a file, `best`, `baseline` or all:ACTION.", param, ctx)
        return (name, policy) if self.named else policy

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        return [CompletionItem(incomplete, type="file")]


def option(more: str = "", *, multiple: bool = False, **settings: Any) -> Callable[[Command], Command]:
    kind, help = _Policy(multiple), f"{_KINDS} {more}".strip()
    metavar = "[NAME=]POLICY" if multiple else "POLICY"
    return click.option("--policy", type=kind, multiple=multiple, metavar=metavar, help=help, **settings)


def files_among(policies: Iterable[str]) -> list[Path]:
    return [Path(policy) for policy in policies if policy not in _NAMES and not policy.startswith(_ALL)]


def _is_policy(text: str) -> bool:
    return all(path.exists() and not path.is_dir() for path in files_among([text]))
