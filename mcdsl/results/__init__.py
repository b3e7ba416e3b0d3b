"""What a run gives back: draws, diagnostics, the verdict on convergence, text and files."""

from mcdsl.results.chain_report import ChainReport
from mcdsl.results.convergence import Assessment, assess
from mcdsl.results.diagnostics import Statistics, diagnose
from mcdsl.results.draws import Draws
from mcdsl.results.files import check_output
from mcdsl.results.quantity import Quantity
from mcdsl.results.result import PlanEntry, Result, Timing
from mcdsl.results.summary import Summary

__all__ = [
    "Assessment",
    "ChainReport",
    "Draws",
    "PlanEntry",
    "Quantity",
    "Result",
    "Statistics",
    "Summary",
    "Timing",
    "assess",
    "check_output",
    "diagnose",
]
