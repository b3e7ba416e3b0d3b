"""Syntax tree and data to model graph: shapes, dependencies and constraints."""

from mcdsl.graph.builder import build_graph, literal, parse_distribution
from mcdsl.graph.model import Factor, Layout, ModelGraph, Observation, Output, Prior, Values, Variable
from mcdsl.graph.proofs import Proofs

__all__ = [
    "Factor",
    "Layout",
    "ModelGraph",
    "Observation",
    "Output",
    "Prior",
    "Proofs",
    "Values",
    "Variable",
    "build_graph",
    "literal",
    "parse_distribution",
]
