"""Runs Ascend C kernels on arrays. A build takes a second, so put all of a test file's kernels in one `Kernels`."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ascendsim
from ascendsim._front.ascendc.build import build
from ascendsim._front.ascendc.child import started
from ascendsim._front.ascendc.program import Program, simulate_launches
from ascendsim._front.ascendc.toolchain import cached
from ascendsim._launch.hooks import launch_hooks
from ascendsim._launch.options import Options

_MAIN = """
int main(int argc, char** argv) {
  uint8_t* p[8] = {};
  std::vector<std::string> data;
  for (int i = 3; i < argc; ++i) {
    std::ifstream file(argv[i], std::ios::binary);
    data.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
    aclrtMalloc((void**)&p[i - 3], data.back().size(), ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemcpy(p[i - 3], data.back().size(), data.back().data(), data.back().size(), ACL_MEMCPY_HOST_TO_DEVICE);
  }
  %s
  for (int i = 3; i < argc; ++i) std::ofstream(argv[i], std::ios::binary).write((char*)p[i - 3], data[i - 3].size());
}
"""
_START = """#include "kernel_operator.h"
using namespace AscendC;
template <class T> GlobalTensor<T> Gm(GM_ADDR p) { GlobalTensor<T> t; t.SetGlobalBuffer((__gm__ T*)p); return t; }
"""


def saved(text):
    """The same text always has the same path, so that its build is found again."""
    return cached([text], lambda folder: (folder / "kernels.asc").write_text(text)) / "kernels.asc"


def launches(source, *args, device="a2", defines=(), include=(), **options):
    """A whole program's exit status and results."""
    results = []
    with launch_hooks(on_result=results.append):
        status = Program(source, args, defines, include).run(ascendsim.load_device(device), Options(**options))
    return status, results


class Run(NamedTuple):
    arrays: list[np.ndarray]  # all of them, after the launch
    result: ascendsim.Result

    @property
    def warnings(self):
        return [found for found in self.result.diagnostics if found.severity == "warning"]


class Kernels:
    """`text` holds `__global__` functions whose parameters are all GM_ADDR. `Gm<T>(x)` gives a GlobalTensor."""

    def __init__(self, text):
        launches = ""
        for name, parameters in re.findall(r"__global__[^{;]*void (\w+)\(([^)]*)\)", text):
            pointers = ", ".join(f"p[{i}]" for i in range(parameters.count("GM_ADDR")))
            launches += f'if (!strcmp(argv[1], "{name}")) {name}<<<atoi(argv[2]), nullptr, nullptr>>>({pointers});\n'
        self._text = _START + text + _MAIN % launches
        self._folder = tempfile.TemporaryDirectory()
        self._built = {}

    @property
    def folder(self):
        return self._folder.name

    def __call__(self, name, *arrays, blocks=1, device="a2", **options):
        chip, results = ascendsim.load_device(device), []
        if chip.arch not in self._built:
            self._built[chip.arch] = build(saved(self._text), chip)
        files = [Path(self._folder.name, f"{i}.bin") for i in range(len(arrays))]
        for array, file in zip(arrays, files, strict=True):
            file.write_bytes(array.tobytes())
        with (
            launch_hooks(on_result=results.append),
            started(self._built[chip.arch], [name, str(blocks), *map(str, files)], chip) as child,
        ):
            assert simulate_launches(child, chip, Options(**options)) == 0
        after = [np.fromfile(file, a.dtype).reshape(a.shape) for a, file in zip(arrays, files, strict=True)]
        return Run(after, *results)
