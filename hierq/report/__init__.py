"""One self-contained HTML report of a fit."""

from hierq.report.page import write_report

__all__ = ["write_report"]
