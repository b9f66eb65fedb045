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

struct LoadData2DParamsV2 {
  uint32_t mStartPosition = 0, kStartPosition = 0;
  uint16_t mStep = 0, kStep = 0;
  int32_t srcStride = 0;
  uint16_t dstStride = 0;
  bool ifTranspose = false;
  uint8_t sid = 0;
  constexpr LoadData2DParamsV2() = default;
  constexpr LoadData2DParamsV2(uint32_t mStart, uint32_t kStart, uint16_t mStep, uint16_t kStep, int32_t srcStride,
                               uint16_t dstStride, bool transpose, uint8_t sid)
      : mStartPosition(mStart),
        kStartPosition(kStart),
        mStep(mStep),
        kStep(kStep),
        srcStride(srcStride),
        dstStride(dstStride),
        ifTranspose(transpose),
        sid(sid) {}
  ASC_FIELDS(mStartPosition, kStartPosition, mStep, kStep, srcStride, dstStride, ifTranspose)
};

#define ASC_LOAD_DATA(name, Src, Params)                                                      \
  template <class T>                                                                          \
  void LoadData(const LocalTensor<T>& dst, const Src<T>& src, const Params& params, ASC_AT) { \
    ascendsim::record(name, at, dst, src, params);                                            \
  }
ASC_LOAD_DATA("LoadData/2d", LocalTensor, LoadData2DParams)
ASC_LOAD_DATA("LoadData/2d", GlobalTensor, LoadData2DParams)
ASC_LOAD_DATA("LoadData/v2", LocalTensor, LoadData2DParamsV2)
ASC_LOAD_DATA("LoadData/v2", GlobalTensor, LoadData2DParamsV2)

struct LoadData2dTransposeParams {
  uint16_t startIndex = 0;
  uint8_t repeatTimes = 0;
  uint16_t srcStride = 0, dstGap = 0, dstFracGap = 0;
  uint8_t addrMode = 0;
  constexpr LoadData2dTransposeParams() = default;
  constexpr LoadData2dTransposeParams(uint16_t start, uint8_t repeats, uint16_t stride, uint16_t gap,
                                      uint16_t fractalGap, uint8_t mode = 0)
      : startIndex(start),
        repeatTimes(repeats),
        srcStride(stride),
        dstGap(gap),
        dstFracGap(fractalGap),
        addrMode(mode) {}
  ASC_FIELDS(startIndex, repeatTimes, srcStride, dstGap, dstFracGap, addrMode)
};

struct LoadData2dTransposeParamsV2 {
  uint16_t startIndex = 0;
  uint8_t repeatTimes = 0;
  uint16_t srcStride = 0, dstGap = 0, dstFracGap = 0, srcFracGap = 0;
  uint8_t addrMode = 0;
  constexpr LoadData2dTransposeParamsV2() = default;
  constexpr LoadData2dTransposeParamsV2(uint16_t start, uint8_t repeats, uint16_t stride, uint16_t gap,
                                        uint16_t dstFracGap, uint16_t srcFracGap, uint8_t mode = 0)
      : startIndex(start),
        repeatTimes(repeats),
        srcStride(stride),
        dstGap(gap),
        dstFracGap(dstFracGap),
        srcFracGap(srcFracGap),
        addrMode(mode) {}
  ASC_FIELDS(startIndex, repeatTimes, srcStride, dstGap, dstFracGap, srcFracGap, addrMode)
};

template <class T>
void LoadDataWithTranspose(ascendsim::L<T> dst, ascendsim::L<T> src, const LoadData2dTransposeParams& params, ASC_AT) {
  ascendsim::record("LoadDataWithTranspose", at, dst, src, params);
}
// `Params` is deduced, so that a list in braces goes to the overload above.
template <class T, class Params, std::enable_if_t<std::is_same_v<Params, LoadData2dTransposeParamsV2>, int> = 0>
void LoadDataWithTranspose(ascendsim::L<T> dst, ascendsim::L<T> src, const Params& params, ASC_AT) {
  ascendsim::record("LoadDataWithTranspose/v2", at, dst, src, params);
}

template <class T, class U>
void LoadDataWithSparse(ascendsim::L<T> dst, ascendsim::L<T> src, ascendsim::L<U> index, const LoadData2DParams& params,
                        ASC_AT) {
  ascendsim::record("LoadDataWithSparse", at, dst, src, index, params);
}

}  // namespace AscendC
