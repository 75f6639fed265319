"""The offline report, and the drawings and tables that it shares with the workbench."""

from pathlib import Path

RESOURCES = Path(__file__).parent / "resources"
"""The macros and styles that both use."""
