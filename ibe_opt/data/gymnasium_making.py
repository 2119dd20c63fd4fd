"""Makes a Gymnasium environment from an id, without importing anything that the id names."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

from ibe_opt.errors import InputError


def make(environment_id: str, kwargs: Mapping[str, Any] | None = None) -> Any:
    import gymnasium

    if ":" in environment_id:
        raise InputError(
            f"The Gymnasium id {environment_id!r} names a module to import, and an id may not run code. "
            "Import the module in a plugin or in your script, and give the id without it."
        )
    # A window or a recording is no part of a model.
    options = {key: value for key, value in (kwargs or {}).items() if key != "render_mode"}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            environment = gymnasium.make(environment_id, **{"disable_env_checker": True, **options})
    # The constructor is foreign code, which meets wrong arguments with any kind of error.
    except Exception as error:
        cause = str(error).partition(" was raised from the environment creator")[0].rstrip(".")
        raise InputError(
            f"Gymnasium cannot make {environment_id!r}{f' with {options}' if options else ''}: "
            f"{type(error).__name__}: {cause}. Check the id and `kwargs`."
        ) from error
    for name, parameter in inspect.signature(type(environment.unwrapped)).parameters.items():
        # Python would take the text "no" for true.
        if isinstance(parameter.default, bool) and options.get(name, True) not in (True, False):
            raise InputError(f"{environment_id}: `{name}` is {options[name]!r}. Give true or false.")
    return environment
