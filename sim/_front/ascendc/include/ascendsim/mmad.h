// The matrix multiply.
#pragma once

#include "tensors.h"

namespace AscendC {

struct MmadParams {
  uint16_t m = 0, n = 0, k = 0;
  uint8_t unitFlag = 0;
  bool cmatrixSource = false, cmatrixInitVal = true;
  bool kDirectionAlign = false, isBias = false, disableGemv = false;
  int32_t fmOffset = 0;  // this and the next three are for older chips, and do nothing
  bool enSsparse = false, enWinogradA = false, enWinogradB = false;
  constexpr MmadParams() = default;
  constexpr MmadParams(uint16_t m, uint16_t n, uint16_t k, uint8_t unitFlag, bool fromTable, bool init)
      : m(m), n(n), k(k), unitFlag(unitFlag), cmatrixSource(fromTable), cmatrixInitVal(init) {}
  constexpr MmadParams(uint16_t m, uint16_t n, uint16_t k, bool isBias, int32_t, bool, bool, bool)
      : m(m), n(n), k(k), isBias(isBias) {}
  ASC_FIELDS(m, n, k, unitFlag, cmatrixSource, cmatrixInitVal, kDirectionAlign, isBias, disableGemv)
};

template <class T, class U, class S, class V>
void Mmad(ascendsim::L<T> c, ascendsim::L<U> a, ascendsim::L<S> b, ascendsim::L<V> bias, const MmadParams& params,
          ASC_AT) {
  ascendsim::record("Mmad/bias", at, c, a, b, params, bias);
}

#define ASC_MMAD(Name)                                                                                            \
  template <class T, class U, class S>                                                                            \
  void Name(ascendsim::L<T> c, ascendsim::L<U> a, ascendsim::L<S> b, const MmadParams& params, ASC_AT) {          \
    if (!params.cmatrixSource || !ascendsim::block.on_cube) return ascendsim::record(#Name, at, c, a, b, params); \
    ascendsim::record(#Name, at, c, a, b, params, LocalTensor<T>(TPosition::C2, 0, params.n, at));                \
  }
ASC_MMAD(Mmad)
ASC_MMAD(MmadWithSparse)

enum class HF32Mode { ENABLE, DISABLE };
enum class HF32TransMode { NEAREST_ZERO, NEAREST_EVEN };
inline void SetHF32Mode(bool on, ASC_AT) { ascendsim::record("SetHF32Mode", at, on); }
inline void SetHF32Mode(HF32Mode mode, ASC_AT) { SetHF32Mode(mode == HF32Mode::ENABLE, at); }
inline void SetHF32TransMode(bool toZero, ASC_AT) { ascendsim::record("SetHF32TransMode", at, toZero); }
inline void SetHF32TransMode(HF32TransMode mode, ASC_AT) { SetHF32TransMode(mode == HF32TransMode::NEAREST_ZERO, at); }

// The order in which one mmad goes through its fractals is not simulated.
inline void SetMMLayoutTransform(bool) {}
inline void SetMMRowMajor() {}
inline void SetMMColumnMajor() {}

}  // namespace AscendC
