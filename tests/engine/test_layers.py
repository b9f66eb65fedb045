"""Imports run one way, down the stages of docs/architecture.md."""

import ast
from pathlib import Path

SIM = Path(__file__).parents[2] / "sim"
STAGES = [
    {"_diagnostics", "_files"},
    {"_device"},
    {"_program"},
    {"_ops"},
    {"_lang", "_tile"},
    {"_engine"},
    {"_observers"},
    {"_result", "_views"},
    {"_launch"},
    {"_compat", "_tools", "_validation", "_cli", "models"},
]
RANK = {name: rank for rank, names in enumerate(STAGES) for name in names}


def test_no_module_imports_a_later_stage_when_it_loads():
    upward = []
    for path in SIM.glob("_[a-z]*/**/*.py"):
        parts = path.relative_to(SIM).parts
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.ImportFrom) and node.level == len(parts) and node.module:
                if RANK[node.module.partition(".")[0]] > RANK[parts[0]]:
                    upward.append(f"{path}:{node.lineno}")
    assert upward == []
