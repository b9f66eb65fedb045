// The ways out of L0C.
#pragma once

#include "tensors.h"

ASC_UNSCOPED_ENUM(QuantMode_t, NoQuant, F322F16, F322BF16)

namespace AscendC {

struct FixpipeParamsV220 {
  uint16_t nSize = 0, mSize = 0, srcStride = 0;
  uint32_t dstStride = 0;
  bool reluEn = false;
  QuantMode_t quantPre = NoQuant;
  uint16_t ndNum = 1, srcNdStride = 0, dstNdStride = 0;
  uint8_t unitFlag = 0;
  ASC_FIELDS(nSize, mSize, srcStride, dstStride, reluEn, quantPre, unitFlag)
  constexpr FixpipeParamsV220() = default;
  constexpr FixpipeParamsV220(uint16_t n, uint16_t m, uint16_t srcStride, uint32_t dstStride, bool relu)
      : nSize(n), mSize(m), srcStride(srcStride), dstStride(dstStride), reluEn(relu) {}
  constexpr FixpipeParamsV220(uint16_t n, uint16_t m, uint16_t srcStride, uint32_t dstStride, bool relu,
                              QuantMode_t mode, int64_t, uint16_t count, uint16_t, uint16_t, uint8_t unitFlag)
      : nSize(n),
        mSize(m),
        srcStride(srcStride),
        dstStride(dstStride),
        reluEn(relu),
        quantPre(mode),
        ndNum(count),
        unitFlag(unitFlag) {}
};

template <class T, class U>
void Fixpipe(const GlobalTensor<T>& dst, const LocalTensor<U>& src, const FixpipeParamsV220& params, ASC_AT) {
  ascendsim::record("Fixpipe", at, dst, src, params);
}

}  // namespace AscendC
