"""Constraints on a graph: declared or learnt, checked in DuckDB, and compared with the last pass."""
