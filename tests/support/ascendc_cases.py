"""Many short vector kernels in one build. Each is a few statements on tensors that lie ready in UB."""

import numpy as np
import pytest
from support.ascendc import Kernels

BYTES = 16384
_START = """
template <class T> LocalTensor<T> Ub(int i) {
  return LocalTensor<T>(TPosition::VECCALC, i * BYTES, BYTES / sizeof(T));
}
void Enter(GM_ADDR data) {
  for (int i = 0; i < 6; ++i) DataCopy(Ub<uint8_t>(i), Gm<uint8_t>(data)[i * BYTES], BYTES);
  PipeBarrier<PIPE_ALL>();
}
void Leave(GM_ADDR data) {
  PipeBarrier<PIPE_ALL>();
  for (int i = 0; i < 6; ++i) DataCopy(Gm<uint8_t>(data)[i * BYTES], Ub<uint8_t>(i), BYTES);
}
using u8 = uint8_t; using u32 = uint32_t; using i8 = int8_t; using i16 = int16_t; using i32 = int32_t;
"""
_KERNEL = """
__global__ __vector__ void %s(GM_ADDR data, GM_ADDR gm) {
  Enter(data);
  using T = %s;
  LocalTensor<T> a = Ub<T>(0), b = Ub<T>(1), c = Ub<T>(2), d = Ub<T>(3), e = Ub<T>(4), f = Ub<T>(5);
  GlobalTensor<T> g = Gm<T>(gm);
  %s;
  Leave(data);
}
"""
_TYPES = {"float": "f4", "half": "f2", "i8": "i1", "u8": "u1", "i16": "i2", "i32": "i4", "u32": "u4"}


class Done:
    """Tensors `a` to `f`, and `g` in GM, are attributes."""

    def __init__(self, run, dtype):
        self.a, self.b, self.c, self.d, self.e, self.f = run.arrays[0].view(dtype)
        self.g, self.result, self.warnings = run.arrays[1], run.result, run.warnings


class Cases:
    """Tests add their kernels with `add` as they are collected, and the first to run builds them all."""

    def __init__(self):
        self._texts, self._kernels = [f"constexpr int BYTES = {BYTES};", _START], None

    def add(self, statements, kind="float"):
        """Gives a function of the first contents of the tensors. It asserts that nothing warns, unless told."""
        name = f"case{len(self._texts)}"
        self._texts.append(_KERNEL % (name, kind, statements))

        def run(device="a2", warns=False, g=None, **tensors):
            self._kernels = self._kernels or Kernels("".join(self._texts))
            data = np.zeros((6, BYTES), np.uint8)
            for letter, values in tensors.items():
                given = values if isinstance(values, np.ndarray) else np.array(values, _TYPES[kind])
                data["abcdef".index(letter), : given.nbytes] = np.frombuffer(given.tobytes(), np.uint8)
            done = Done(self._kernels(name, data, np.zeros(8) if g is None else g, device=device), _TYPES[kind])
            assert warns or not done.warnings, done.warnings[0]
            return done

        return run

    def __call__(self, statements, kind="float"):
        """As a decorator: the test gets that function as `run`."""
        return pytest.mark.parametrize("run", [self.add(statements, kind)], ids=[""])


def numbers(*shape, low=-4, high=4, dtype="f4", seed=0):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(dtype)


def close(actual, expected, tolerance=1e-5):
    """The start of `actual` is all of `expected`."""
    expected = np.asarray(expected, np.float64).ravel()
    np.testing.assert_allclose(actual.ravel()[: expected.size].astype(np.float64), expected, tolerance, tolerance)
