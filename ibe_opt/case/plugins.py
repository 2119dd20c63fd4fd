"""The classes that a case may name as blocks: built in, from plugin files, and from installed packages."""

import hashlib
import inspect
import os
import sys
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, get_type_hints

from ibe_opt.data.files import small_text
from ibe_opt.errors import InputError, suggestion
from ibe_opt.models.blocks import BUILT_IN
from ibe_opt.models.side_information import SideInformation

ENTRY_POINT_GROUP = "ibe_opt.blocks"
Plugins = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class BlockType:
    """A block's class, and the annotations of its arguments."""

    cls: type[SideInformation]
    hints: Mapping[str, Any]


def plugin_paths(plugin: Plugins) -> tuple[Path, ...]:
    given = [plugin] if isinstance(plugin, str | os.PathLike) else plugin
    return tuple(dict.fromkeys(Path(path).resolve() for path in given))


def known_blocks(plugins: Iterable[Path]) -> dict[str, BlockType]:
    """The built-in blocks and those of `plugins`, by name. A plugin's block replaces a built-in one of its name."""
    known: dict[str, BlockType] = {}
    for path in plugins:
        if not (blocks := _run(path, small_text(path))[1]):
            raise InputError(f"{path} defines no block. Subclass ibe_opt.SideInformation, and write `build`.")
        for block in blocks:
            if known.setdefault(block.cls.block_name(), block) is not block:
                raise InputError(f"{path}: another block is already named {block.cls.block_name()}. Rename the class.")
    return _built_in() | known


def find_block(name: str, known: Mapping[str, BlockType]) -> BlockType:
    if name in known:
        return known[name]
    installed = _installed()
    if name in installed:
        return installed[name]
    raise InputError(
        f"`{name}` is not a known block. {suggestion(name, [*known, *installed])} "
        "For a block of your own, pass its file with `--plugin`."
    )


@cache
def _built_in() -> dict[str, BlockType]:
    return {cls.block_name(): _described(cls) for cls in BUILT_IN}


def plugin_module(path: Path) -> ModuleType:
    """A plugin file, run once."""
    return _run(path, small_text(path))[0]


@cache
def _run(path: Path, code: str) -> tuple[ModuleType, list[BlockType]]:
    """A file's module and blocks.

    The module stays out of `sys.modules`. Its classes cannot then be imported, so they reach workers by value.
    """
    module = ModuleType(f"ibe_opt_plugin_{hashlib.sha256(code.encode()).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(code, path, "exec", dont_inherit=True), vars(module))
        return module, _defined_in(module)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{place}: the plugin failed to load. {type(error).__name__}: {error}") from error
    finally:
        del sys.modules[module.__name__]


def _installed() -> dict[str, BlockType]:
    """The blocks of entry points, each of which names a class or a module."""
    from importlib.metadata import entry_points

    blocks = []
    for point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            found = point.load()
        except Exception as error:
            raise InputError(f"The installed block {point.value} failed to load ({error}). Reinstall it.") from error
        if not (_is_block(found) or isinstance(found, ModuleType)):
            raise InputError(f"The entry point {point.value} is no block. Point it at a SideInformation subclass.")
        blocks += _defined_in(found) if isinstance(found, ModuleType) else [_described(found)]
    return {block.cls.block_name(): block for block in blocks}


def _is_block(value: Any) -> bool:
    return inspect.isclass(value) and issubclass(value, SideInformation) and not inspect.isabstract(value)


def _defined_in(module: ModuleType) -> list[BlockType]:
    classes = dict.fromkeys(filter(_is_block, vars(module).values()))
    return [_described(cls) for cls in classes if cls not in BUILT_IN]


def _described(cls: type[SideInformation]) -> BlockType:
    annotated = cls if "__dataclass_fields__" in vars(cls) or "__init__" not in vars(cls) else cls.__init__
    try:
        return BlockType(cls, get_type_hints(annotated, include_extras=True))
    except NameError:
        # The names in an annotation may be imported for type checkers alone.
        return BlockType(cls, getattr(annotated, "__annotations__", {}))
