// Moves that change the layout on the way into L1, and fills of the cube's memories.
#pragma once

#include "moves.h"

namespace ascendsim {
// A field that is wider on 351x.
template <class OnA2, class On351x>
using ByChip = std::conditional_t<__NPU_ARCH__ == 2201, OnA2, On351x>;
}  // namespace ascendsim

namespace AscendC {

struct Nd2NzParams {
  uint16_t ndNum, nValue;
  ascendsim::ByChip<uint16_t, uint32_t> dValue;
  ascendsim::ByChip<uint16_t, uint64_t> srcNdMatrixStride, srcDValue;
  uint16_t dstNzC0Stride, dstNzNStride;
  ascendsim::ByChip<uint16_t, uint32_t> dstNzMatrixStride;
  constexpr Nd2NzParams() : Nd2NzParams(0, 0, 0, 0, 0, 0, 0, 0) {}
  constexpr Nd2NzParams(uint16_t count, uint16_t n, uint32_t d, uint64_t srcMatrixStride, uint64_t srcD,
                        uint16_t c0Stride, uint16_t nStride, uint32_t dstMatrixStride)
      : ndNum(count),
        nValue(n),
        dValue(d),
        srcNdMatrixStride(srcMatrixStride),
        srcDValue(srcD),
        dstNzC0Stride(c0Stride),
        dstNzNStride(nStride),
        dstNzMatrixStride(dstMatrixStride) {}
  ASC_FIELDS(ndNum, nValue, dValue, srcNdMatrixStride, srcDValue, dstNzC0Stride, dstNzNStride, dstNzMatrixStride)
};

template <class T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Nd2NzParams& params, ASC_AT) {
  ascendsim::record("DataCopy/nd2nz", at, dst, src, params);
}

}  // namespace AscendC
