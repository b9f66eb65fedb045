"""Bad kernels and bad programs: each gets a message at its own line, and leaves nothing running."""

import contextlib
import os
import re
from pathlib import Path

import numpy as np
import pytest
from support.ascendc import Kernels, launches, saved

from ascendsim import KernelError, UsageError

# Each kernel's mistake is on the line that ends in its code and a piece of its message.
TEXT = """
using Floats = LocalTensor<float>;
struct Queued {
  TPipe pipe;
  TQue<TPosition::VECIN, 1> tiles;
  Queued() { pipe.InitBuffer(tiles, 2, 256); }
  Floats Get() { return tiles.AllocTensor<float>(); }  // never_freed deadlock: the 2 buffers of `tiles` is taken
};
__global__ __vector__ void never_freed(GM_ADDR x) { Queued q; for (int i = 0; i < 3; ++i) q.Get(); }
__global__ __vector__ void empty(GM_ADDR x) { Queued q;
  q.tiles.DeQue<float>();  // empty queue: DeQue: the queue is empty
}
__global__ __vector__ void too_deep(GM_ADDR x) { Queued q; q.tiles.EnQue(q.Get());
  q.tiles.EnQue(q.Get());  // too_deep queue: as many tensors as its depth, 1
}
__global__ __vector__ void freed_twice(GM_ADDR x) { Queued q; Floats t = q.Get(); q.tiles.FreeTensor(t);
  q.tiles.FreeTensor(t);  // freed_twice queue: is free already
}
__global__ __vector__ void ninth_id(GM_ADDR x) { TPipe pipe;
  for (int i = 0; i < 9; ++i) pipe.AllocEventID<HardEvent::V_S>();  // ninth_id limit: all 8 ids of V_S are taken
}
__global__ __cube__ void set_twice(GM_ADDR x) { TPipe pipe;
  SetFlag<HardEvent::M_MTE1>(0);  // set_twice double-set: get one from FetchEventID
}
__global__ __vector__ void too_large(GM_ADDR x) { TPipe pipe; TBuf<> big;
  pipe.InitBuffer(big, 200 * 1024);  // too_large capacity: UB needs 204,800 bytes
}
__global__ __vector__ void late_and_large(GM_ADDR x) { TPipe pipe; TBuf<> big;
  pipe.InitBuffer(big, 200 * 1024 + Gm<uint8_t>(x).GetValue(0));  // late_and_large capacity: `big` ends 8,192 bytes
}
__global__ __vector__ void past_gm(GM_ADDR x) { Queued q;
  DataCopy(Gm<float>(x)[8], q.Get(), 64);  // past_gm out-of-bounds: 32 to 288 of `x` on core 0 vec0, but it has 256
}
__global__ __vector__ void before_gm(GM_ADDR x) { Queued q;
  DataCopy(q.Get(), Gm<float>(x - 32), 8);  // before_gm out-of-bounds: bytes -32 to 0 of `x`
}
__global__ __vector__ void past_ub(GM_ADDR x) { Queued q;
  DataCopy(q.Get()[8], Gm<float>(x), 64);  // past_ub out-of-bounds: writes bytes 32 to 288 of `tiles[0]`, which has 256
}
__global__ __vector__ void unset(GM_ADDR x) { Queued q;
  DataCopy(q.Get(), GlobalTensor<float>(), 8);  // unset operand: Call SetGlobalBuffer
}
__global__ __vector__ void no_memory(GM_ADDR x) {
  DataCopy(Floats(), Gm<float>(x), 8);  // no_memory operand: was never given memory
}
__global__ __vector__ void host_pointer(GM_ADDR x) { static uint8_t table[64];
  Gm<float>(table).GetValue(0);  // host_pointer out-of-bounds: points outside all device memory
}
__global__ __vector__ void null(GM_ADDR x) {
  *(volatile int*)nullptr = 1;  // null crash: block 0 of the kernel, on a vec unit, dereferenced a null pointer
}
__global__ __vector__ void far(GM_ADDR x) {
  x[1 << 20] = 1;  // far crash: touched byte 1048576 of the device memory
}
__global__ __vector__ void on_chip(GM_ADDR x) { Queued q;
  *(float*)q.Get().GetPhyAddr() = 1;  // on_chip crash: dereferenced an on-chip address
}
int Down(int n) { volatile char room[4096]; return room[0] = Down(n + 1); }  // deep crash: ran out of stack
__global__ __vector__ void deep(GM_ADDR x) { Down(0); }
__global__ __vector__ void asserts(GM_ADDR x) {
  ascendc_assert(x[0], "x starts with %d\\n", x[0]);  // asserts assert: fails: x starts with 0
}
__global__ __vector__ void spins(GM_ADDR x) {
  while (!*(volatile uint8_t*)x) continue;  // spins limit: has computed for 1 s
}
__global__ __vector__ void calls_for_ever(GM_ADDR x) {
  for (;;) PipeBarrier<PIPE_V>();  // calls_for_ever limit: A unit may make 50,000, and a launch 500,000
}
__global__ __vector__ void polls_for_ever(GM_ADDR x) {
  while (!ReadGmByPassDCache(x)) continue;  // polls_for_ever deadlock: keeps reading the same value
}

__global__ __vector__ void junk_steers(GM_ADDR x) { LocalTensor<int32_t> t(TPosition::VECCALC, 0, 8);
  Gm<int32_t>(x).SetValue(0, t.GetValue(0) ? 7 : 1);
}
__global__ __vector__ void junk_is_dropped(GM_ADDR x) { LocalTensor<int32_t> t(TPosition::VECCALC, 0, 8);
  if (t.GetValue(0)) PipeBarrier<PIPE_V>(), printf("only with junk\\n"), x[4] = 9;
  Gm<int32_t>(x).SetValue(0, Gm<int32_t>(x).GetValue(1) + 2);
  x[8] = 2;
}
"""
run = Kernels(TEXT)


def processes_left():
    commands = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            commands.append(entry.read_bytes())
    return [command for command in commands if os.fsencode(run.folder) in command]


@pytest.mark.parametrize(("name", "code", "piece"), re.findall(r"// (\w+) ([\w-]+): (.*)", TEXT))
def test_a_kernels_mistake_is_placed_and_explained(name, code, piece, monkeypatch):
    monkeypatch.setenv("ASCENDSIM_KERNEL_SECONDS", "1")
    monkeypatch.setenv("ASCENDSIM_CALLS", "5e4")
    monkeypatch.setattr("ascendsim._front.ascendc.workload._MOST_REPEATS", 500)
    with pytest.raises(KernelError) as caught:
        run(name, np.zeros(64, np.float32))
    found = caught.value.diagnostics[0]
    assert found.code == code and piece in found.message
    assert f"// {name} " in found.locations[0].text
    assert not processes_left()


@pytest.mark.parametrize("text", ["many", "0", "inf"])
def test_a_bad_limit_on_calls_is_refused(text, monkeypatch):
    monkeypatch.setenv("ASCENDSIM_CALLS", text)
    with pytest.raises(UsageError, match=f"ASCENDSIM_CALLS .* not '{text}'"):
        run("junk_steers", np.zeros(8, np.int32))


def test_junk_that_steers_a_kernel_to_another_output_is_reported():
    done = run("junk_steers", np.zeros(8, np.int32))
    assert [found.code for found in done.warnings] == ["undefined-data"] and done.arrays[0][0] == 1


def test_junk_that_steers_to_the_same_output_leaves_no_trace(capfd):
    done = run("junk_is_dropped", np.array([0, 5, 1], np.int32))
    assert done.arrays[0].tolist() == [7, 5, 2]
    assert not done.warnings and not capfd.readouterr().out


def errors(text, *args):
    with pytest.raises(KernelError) as caught:
        launches(saved('#include "kernel_operator.h"\n' + text), *args)
    return [
        (found.code, found.message, [where.line for where in found.locations]) for found in caught.value.diagnostics
    ]


def test_compile_errors_are_at_the_users_lines():
    found = errors("""using namespace AscendC;
    __global__ __vector__ void f(LocalTensor<float> a, LocalTensor<half> b) {
      AscendC::Frobnicate<float>(a);
      Add(a, a, b, 8);
      asc_add(a);
      a.Resize(3);
      a.SetValue(0, "text");
    }""")
    assert [(code, lines) for code, _, lines in found] == [
        ("unsupported", [4]),
        ("compile", [5]),
        ("unsupported", [6]),
        ("unsupported", [7]),
        ("compile", [8]),
    ]
    assert found[0][1].startswith("ascendsim has no `AscendC::Frobnicate`")
    assert "Add" in found[1][1] and "ascendsim::" not in found[1][1]
    assert found[2][1] == "`asc_add` belongs to the pointer-style C API, which ascendsim does not simulate"
    assert found[3][1].startswith("ascendsim has no `AscendC::LocalTensor::Resize`")


@pytest.mark.parametrize(
    ("text", "piece", "lines"),
    [
        ('#include "acl/acl_rt_compile.h"', "belongs to compilation at run time", [2]),
        ('#include "simt_api/asc_simt.h"', "`simt_api/asc_simt.h` belongs to SIMT", [2]),
        ('\n#include "mine.h"', "there is no header `mine.h`. If it is yours, pass its folder with -I", [3]),
        ("__global__ void f() {}\nint main() { f<<<1>>(); }", "a launch is written kernel<<<", [3]),
        ("\n__global__ void f() { {", "this kernel has no end", [3]),
        ("__global__ void f() {}", "does not define `main`", []),
    ],
)
def test_a_file_that_is_no_program_is_refused(text, piece, lines):
    ((_, message, where),) = errors(text)
    assert piece in message and where == lines


HOST = """__global__ __vector__ void f() {}
int main(int, char** argv) {
  void* p;
  aclrtMalloc(&p, 64, ACL_MEM_MALLOC_HUGE_FIRST);
  switch (atoi(argv[1])) {
    case 7: aclrtMemset(p, 128, 0, 128); break;
    case 8: aclrtFree(p), aclrtMemset(p, 8, 0, 8); break;
    case 9: f<<<0, nullptr, nullptr>>>(); break;
    case 10: AscendC::PipeBarrier<PIPE_V>(); break;
    case 11: for (volatile int i = 0; i < 1;) continue;
    case 12: throw 1;
    case 2: f();
  }
}"""


@pytest.mark.parametrize(
    ("line", "code", "piece"),
    [
        (2, "launch", "f was called like a function"),
        (7, "out-of-bounds", "aclrtMemset writes bytes 0 to 128 of the device memory allocated at line 5"),
        (8, "out-of-bounds", "which has been freed"),
        (9, "launch", "f is launched with 0 blocks"),
        (10, "launch", "PipeBarrier is for kernels"),
        (11, "limit", "the host program has computed for 1 s"),
        (12, "crash", "the host program aborted"),
    ],
)
def test_a_hosts_mistake_is_placed_and_explained(line, code, piece, monkeypatch):
    monkeypatch.setenv("ASCENDSIM_HOST_SECONDS", "1")
    ((found, message, lines),) = errors(HOST, str(line))
    assert (found, lines) == (code, [line]) and piece in message


def test_without_a_compiler_it_says_what_to_install(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(UsageError, match="`no-such-compiler` does not run"):
        launches(saved(""))
    monkeypatch.delenv("CXX")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    with pytest.raises(UsageError, match=r"Install g\+\+ or clang\+\+.*ascendsim\[ziglang\]"):
        launches(saved(""))
