"""How a result shows itself in a terminal and in a notebook.

What is shown is `report.views`' business. That module is loaded by name, when a user first looks at a result, so
the layers that compute never depend on the one that presents.
"""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Displayed:
    """A result with a one-line `repr`, a short table in a notebook, and `plot()`."""

    def __init_subclass__(cls) -> None:
        # Only a method in the class itself keeps `dataclass` from writing one that prints every array.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {_view(self).gist()}>"

    def _repr_html_(self) -> str:
        return _view(self).html()

    def plot(self, name: str | None = None) -> Figure:
        """Draw the result in a Matplotlib figure, which a notebook shows, as does `pyplot.show()` elsewhere.

        Parameters
        ----------
        name
            Which of an experiment's figures, such as `"regret"`. By default the first.
        """
        return _view(self).plot(name)


def _view(result: Displayed) -> Any:
    return resolve_name("ibe_opt.report.views:view_of")(result)
