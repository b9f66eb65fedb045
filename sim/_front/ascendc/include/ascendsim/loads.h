// Loads of fractals into L0A and L0B.
#pragma once

#include "tensors.h"

namespace AscendC {

struct LoadData2DParams {
  uint16_t startIndex = 0;
  uint8_t repeatTimes = 0;
  uint16_t srcStride = 0;
  uint8_t sid = 0;
  uint16_t dstGap = 0;
  bool ifTranspose = false;
  uint8_t addrMode = 0;
  ASC_FIELDS(startIndex, repeatTimes, srcStride, dstGap, ifTranspose, addrMode)
  constexpr LoadData2DParams() = default;
  constexpr LoadData2DParams(uint16_t start, uint8_t repeats, uint16_t stride, uint8_t sid, uint16_t gap,
                             bool transpose, uint8_t mode)
      : startIndex(start),
        repeatTimes(repeats),
        srcStride(stride),
        sid(sid),
        dstGap(gap),
        ifTranspose(transpose),
        addrMode(mode) {}
};
using LoadData2dParams = LoadData2DParams;

template <class T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData2DParams& params, ASC_AT) {
  ascendsim::record("LoadData/2d", at, dst, src, params);
}
template <class T>
void LoadData(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const LoadData2DParams& params, ASC_AT) {
  ascendsim::record("LoadData/2d", at, dst, src, params);
}

}  // namespace AscendC
