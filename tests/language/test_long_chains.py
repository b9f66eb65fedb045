"""Chains of `elif` longer than the 20 blocks that Python nests, and source files that are not UTF-8."""

import runpy

import numpy as np
import pytest

import ascendsim
from ascendsim import KernelError

LANGUAGE = """
from ascendsim.a2 import *
@kernel
def pick(out: GMTensor, start: GMTensor):
    picked, n = Var(0), Var(0)
    n.GetValueFrom(start[0])
{chain}
    with vec_scope():
        picked.SetValueTo(out[0])
    return out
"""
TILE = """
from ascendsim import tile as at
@at.jit
def pick(out, start):
    picked, n = 0, at.copy_in(at.global_tensor(start, [1]), [0])
{chain}
    at.copy_out(picked, at.global_tensor(out, [1]), [0])
"""


def chain(branches):
    arms = [f"    {'elif' if i else 'if'} n == {i}:\n        picked += {i * i}\n" for i in range(branches)]
    return "".join(arms) + "    else:\n        picked += 7\n    picked += 1"


def picked(tmp_path, source, n, encoding="utf-8"):
    (tmp_path / "pick.py").write_bytes(source.encode(encoding))
    kernel = runpy.run_path(str(tmp_path / "pick.py"))["pick"]
    out, start = np.zeros(1, np.int32), np.array([n], np.int32)
    if "at.jit" in source:
        kernel[1](out, start)
        return out[0]
    return ascendsim.simulate(kernel, out, start, cores=1).outputs[0][0]


@pytest.mark.parametrize("source", [LANGUAGE, TILE], ids=["a2", "tile"])
@pytest.mark.parametrize(("branches", "n", "value"), [(24, 0, 1), (24, 24, 8), (80, 79, 79 * 79 + 1)])
def test_a_long_chain_takes_the_right_branch(tmp_path, source, branches, n, value):
    assert picked(tmp_path, source.format(chain=chain(branches)), n) == value


@pytest.mark.parametrize("source", [LANGUAGE, TILE], ids=["a2", "tile"])
def test_a_longer_chain_is_refused_with_its_line(tmp_path, source):
    with pytest.raises(KernelError, match=r"more than 80 branches(.|\n)*pick.py:\d+: elif n == 80"):
        picked(tmp_path, source.format(chain=chain(400)), 0)


def test_branches_nested_too_deeply_are_refused_with_their_line(tmp_path):
    nested = "".join(f"{'    ' * depth}if n < {100 + depth}:\n" for depth in range(1, 25)) + "    " * 25 + "picked += 1"
    with pytest.raises(KernelError, match=r"nested too deeply(.|\n)*pick.py:\d+: if n <"):
        picked(tmp_path, LANGUAGE.format(chain=nested), 0)


@pytest.mark.parametrize("source", [LANGUAGE, TILE], ids=["a2", "tile"])
def test_comments_may_be_gbk(tmp_path, source):
    assert picked(tmp_path, source.format(chain=f"    # 选择一个分支\n{chain(3)}"), 2, "gbk") == 5
