"""Runs scripts written for easyasc or asctile without edits."""

from .imports import Aliases, alias_imports, aliases_are_active
from .script import as_script, run_script

__all__ = ["Aliases", "alias_imports", "aliases_are_active", "as_script", "run_script"]
