"""Panels: one row for each id and time, with visits that need not lie one step apart."""

from ibe_opt.data.panels.counting import counts_from_panel, panel_log, panel_model
from ibe_opt.data.panels.reading import Panel, read_panel

__all__ = ["Panel", "counts_from_panel", "panel_log", "panel_model", "read_panel"]
