"""Whole programs through the command line: options, output, builds and `compare`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.ascendc import launches, saved

import ascendsim


def command(folder, *words):
    return subprocess.run([sys.executable, "-m", "ascendsim", *words], cwd=folder, capture_output=True, text=True)


HEADER = """// 核函数: a comment with <<< and __global__ in it
#include "kernel_operator.h"
template <class T, class Tag = std::pair<int, int>>
__global__ __vector__ void fill(__gm__ T* out, std::pair<T, int> how, const uint32_t, unsigned int count = 8) {
  AscendC::LocalTensor<T> row(AscendC::TPosition::VECOUT, 0, 16), unused(AscendC::TPosition::VECOUT, 64, 16);
  AscendC::GlobalTensor<T> gm;
  gm.SetGlobalBuffer(out);
  for (unsigned i = 0; i < 16; ++i) row.SetValue(i, likely(i < count) ? how.first : T(how.second));
  AscendC::printf("before %.1f '{' \\"<<<\\"\\n", row(0));
  AscendC::DumpTensor(row[7], 5, 2);
  printf("after\\n");
  DataCopy(gm, row, 16);
}
#define FILL(blocks, ...) fill<half> \\
    <<<(blocks) >> 1, 0, nullptr>>>(__VA_ARGS__)
"""
MAIN = """#include "fill.h"
int main(int argc, char** argv) {
  half *device, host[16];
  aclrtMalloc((void**)&device, 32, ACL_MEM_MALLOC_HUGE_FIRST);
  std::cout << argv[1] << std::endl;
  if (!unlikely(!argc)) FILL(2, device, {VALUE, 3}, 0); else return 9;
  aclrtMemcpy(host, 32, device, 32, ACL_MEMCPY_DEVICE_TO_HOST);
  std::ofstream("result.txt") << host[7] << " " << host[8];
  return __NPU_ARCH__ / 1000;
}
"""


def test_exec_passes_on_options_output_and_status(tmp_path):
    (tmp_path / "my headers").mkdir()
    (tmp_path / "my headers" / "fill.h").write_bytes(HEADER.replace("\n", "\r\n").encode("gbk"))
    (tmp_path / "主.cpp").write_text(MAIN, "utf-8-sig")
    words = "-DVALUE=half(1.5)", "-I", "my headers", "--device", "351x", "--out", "out", "主.cpp", "--mine"
    done = command(tmp_path, "exec", *words)
    assert done.stdout.splitlines() == [
        "--mine",
        "[AIV Block 0/1] before 1.5 '{' \"<<<\"",
        "DumpTensor: desc=5, data_type=float16, position=UB, dump_size=2",
        "[1.500000, 3.000000]",
        "[AIV Block 0/1] after",
    ]
    assert done.returncode == 3 and (tmp_path / "result.txt").read_text() == "1.5 3"
    assert "ascendsim: fill on 950PR_9589: " in done.stderr and "warning" not in done.stderr
    record = ascendsim.load(next((tmp_path / "out").glob("*.ascendsim")))._record
    assert [buffer.name for buffer in record.buffers] == ["row", "unused"]
    assert (record.instrs[-1].op, record.instrs[-1].source) == ("DataCopy", "DataCopy(gm, row, 16);")


def test_an_edit_to_a_header_makes_a_new_build(tmp_path):
    (source := tmp_path / "main.asc").write_text('#include "status.h"\nint main() { return STATUS; }')
    for status in (4, 5):
        (tmp_path / "status.h").write_text(f"#define STATUS {status}")
        assert launches(source) == (status, [])


def test_a_file_that_asks_for_its_side_is_built_for_each(capfd):
    text = """#include "kernel_operator.h"
    template <int side> void Say(int n) { static_assert(side == g_coreType); printf("%d\\n", side + n); }
    int offset;
    template <int scale> __global__ __mix__(1, 1) void both(int n) {
    #ifdef __DAV_C220_CUBE__
      Say<AscendC::AIC>(scale * n);
    #else
      Say<AscendC::AIV>(0);
    #endif
    }
    __global__ __cube__ void old(GM_ADDR, int n) { if ASCEND_IS_AIC { printf("%d\\n", n); } }
    int main() { offset = 2; both<10><<<1>>>(offset); ACLRT_LAUNCH_KERNEL(old)(1, nullptr, (void*)0, 7); }"""
    assert launches(saved(text))[0] == 0
    assert capfd.readouterr().out.splitlines() == ["[AIC Block 0/1] 21", "[AIV Block 0/1] 2", "[AIC Block 0/1] 7"]


SOURCES = {
    "main.cpp": """#include "acl/acl.h"
    #include "aclrtlaunch_first.h"
    void second_do(uint8_t*);
    int main() {
      auto* x = (int32_t*)AscendC::GmAlloc(32);
      ACLRT_LAUNCH_KERNEL(first)(1, nullptr, x);
      second_do((uint8_t*)x);
      return x[0];
    }""",
    "first.cpp": """#include "kernel_operator.h"
    constexpr int N = 6;
    extern "C" __global__ __aicore__ void first(GM_ADDR x) { WriteGmByPassDCache((int32_t*)x, N); }""",
    "second.asc": """#include "kernel_operator.h"
    constexpr int N = 7;
    __global__ __vector__ void second(int32_t* x) { WriteGmByPassDCache(x, N * ReadGmByPassDCache(x)); }
    void second_do(uint8_t* x) { second<<<1>>>((int32_t*)x); }""",
}


@pytest.mark.slow
def test_a_program_may_have_several_source_files(tmp_path):
    for name, text in SOURCES.items():
        (tmp_path / name).write_text(re.sub(r"\w+ByPassDCache", r"AscendC::\g<0>", text))
    assert "Add the file with --with" in command(tmp_path, "exec", "main.cpp").stderr
    done = command(tmp_path, "exec", "main.cpp", "--with", "first.cpp", "--with", "second.asc")
    assert done.returncode == 6 * 7, done.stderr


ONLY_351X = """#include "kernel_operator.h"
using namespace AscendC;
__global__ __mix__(1, 2) void first(GM_ADDR x) {
  LocalTensor<int32_t> ub(TPosition::VECCALC, 0, 8), l1(TPosition::A1, 0, 8);
  DataCopy(l1, ub, 8);
  if (ReadGmByPassDCache(x) == 0) AtomicAdd((int32_t*)x, 1);
}
__global__ __vector__ void second() { Mutex::Lock<PIPE_V>(ID); }
int main() {
  void* x = GmAlloc(32);
  first<<<1>>>((GM_ADDR)x);
  second<<<1>>>();
  return 1;
}
"""


def test_compare_lists_all_that_a_chip_refuses(tmp_path):
    (tmp_path / "port.asc").write_text(ONLY_351X)
    a2, other = json.loads(command(tmp_path, "compare", "port.asc", "-D", "ID=1", "--json").stdout)
    assert [found["locations"] for found in a2["diagnostics"]] == [[["port.asc", line]] for line in (5, 6, 8)]
    assert a2["diagnostics"][0]["message"] == (
        "DataCopy: 910B3 has no path from UB to L1. Go through a GM workspace: DataCopy on each vec unit, then "
        "CrossCoreSetFlag<2, PIPE_MTE3>. The cube calls CrossCoreWaitFlag, then DataCopy"
    )
    assert not other["reason"] and other["diagnostics"][-1]["code"] == "exit-status"


@pytest.mark.parametrize(
    ("name", "how", "piece"),
    [
        ("absent.asc", {}, "absent.asc does not exist"),
        ("wide.asc", {}, "Save it as UTF-8"),
        ("plain.asc", {"defines": ["1=2"]}, "-D takes NAME or NAME=VALUE"),
        ("plain.asc", {"include": [Path(__file__)]}, "which is not a folder"),
    ],
)
def test_bad_files_and_options_are_refused(tmp_path, name, how, piece):
    (tmp_path / "wide.asc").write_text("int main() {}", "utf-16")
    (tmp_path / "plain.asc").write_text("int main() {}")
    with pytest.raises(ascendsim.UsageError, match=piece):
        launches(tmp_path / name, **how)


def test_a_python_script_keeps_its_own_d_option(tmp_path):
    (tmp_path / "script.py").write_text("import sys; print(sys.argv[1:])")
    assert command(tmp_path, "exec", "script.py", "a", "-D", "128").stdout == "['a', '-D', '128']\n"
