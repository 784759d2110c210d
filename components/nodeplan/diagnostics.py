"""Problems as data, for programs and tests that inspect or raise them."""

from nodeplan.model.diagnostics import (
    CODES,
    Code,
    Diagnostic,
    NodeplanError,
    Severity,
    error,
    has_errors,
    warning,
)
from nodeplan.model.words import nearest

__all__ = [
    "CODES",
    "Code",
    "Diagnostic",
    "NodeplanError",
    "Severity",
    "error",
    "has_errors",
    "nearest",
    "warning",
]
