"""Runs scripts written for easyasc or asctile without edits."""

from .imports import alias_imports
from .script import run_script

__all__ = ["alias_imports", "run_script"]
