"""Case files: one YAML map that names a source, a log from the target, and side information."""

from ibe_opt.case.document import CaseError, load_document
from ibe_opt.case.loading import build_case, load_case
from ibe_opt.case.model import Case, Solvers
from ibe_opt.case.overrides import with_overrides

__all__ = ["Case", "CaseError", "Solvers", "build_case", "load_case", "load_document", "with_overrides"]
