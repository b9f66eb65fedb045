// The matrix multiply.
#pragma once

#include "tensors.h"

namespace AscendC {

struct MmadParams {
  uint16_t m = 0, n = 0, k = 0;
  uint8_t unitFlag = 0;
  bool cmatrixSource = false, cmatrixInitVal = true;
  bool kDirectionAlign = false, isBias = false, disableGemv = false;
  ASC_FIELDS(m, n, k, unitFlag, cmatrixSource, cmatrixInitVal, kDirectionAlign, isBias, disableGemv)
  constexpr MmadParams() = default;
  constexpr MmadParams(uint16_t m, uint16_t n, uint16_t k, uint8_t unitFlag, bool fromTable, bool init)
      : m(m), n(n), k(k), unitFlag(unitFlag), cmatrixSource(fromTable), cmatrixInitVal(init) {}
};

template <class T, class U, class S>
void Mmad(const LocalTensor<T>& c, const LocalTensor<U>& a, const LocalTensor<S>& b, const MmadParams& params, ASC_AT) {
  ascendsim::record("Mmad", at, c, a, b, params);
}

}  // namespace AscendC
