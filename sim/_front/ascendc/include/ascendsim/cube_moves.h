// Moves into and out of L1 that are not plain, and fills of the cube's memories.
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

struct Dn2NzParams {
  uint16_t dnNum, nValue;
  uint32_t dValue;
  uint64_t srcDnMatrixStride, srcDValue;
  uint16_t dstNzC0Stride, dstNzNStride;
  uint32_t dstNzMatrixStride;
  constexpr Dn2NzParams() : Dn2NzParams(0, 0, 0, 0, 0, 0, 0, 0) {}
  constexpr Dn2NzParams(uint16_t count, uint16_t n, uint32_t d, uint64_t srcMatrixStride, uint64_t srcD,
                        uint16_t c0Stride, uint16_t nStride, uint32_t dstMatrixStride)
      : dnNum(count),
        nValue(n),
        dValue(d),
        srcDnMatrixStride(srcMatrixStride),
        srcDValue(srcD),
        dstNzC0Stride(c0Stride),
        dstNzNStride(nStride),
        dstNzMatrixStride(dstMatrixStride) {}
  ASC_FIELDS(dnNum, nValue, dValue, srcDnMatrixStride, srcDValue, dstNzC0Stride, dstNzNStride, dstNzMatrixStride)
};

template <class T, bool enableSmallC0 = false>
void DataCopy(ascendsim::L<T> dst, ascendsim::G<T> src, const Nd2NzParams& params, ASC_AT) {
  ascendsim::record_move("DataCopy/nd2nz", at, 0, dst, src, params, enableSmallC0);
}
template <class T>
void DataCopy(ascendsim::L<T> dst, ascendsim::L<T> src, const Nd2NzParams& params, ASC_AT) {
  const int64_t span =
      (params.ndNum - 1) * params.srcNdMatrixStride + (params.nValue - 1) * params.srcDValue + params.dValue;
  ascendsim::record_move("DataCopy/nd2nz", at, ascendsim::bytes_of<T>(span), dst, src, params, false);
}
template <class T, bool enableSmallC0 = false>
void DataCopy(ascendsim::L<T> dst, ascendsim::G<T> src, const Dn2NzParams& params, ASC_AT) {
  ascendsim::record_move("DataCopy/dn2nz", at, 0, dst, src, params, enableSmallC0);
}

// Only the way into the bias table changes the type.
template <class T, class U, std::enable_if_t<!std::is_same_v<T, U>, int> = 0>
void DataCopy(ascendsim::L<T> dst, ascendsim::L<U> src, const DataCopyParams& params, ASC_AT) {
  ascendsim::record("DataCopy/widening", at, dst, src, params);
}

template <class T, uint8_t subBlockId = 0>
void DataCopyL1ToUB(ascendsim::L<T> dst, ascendsim::L<T> src, const DataCopyParams& params, ASC_AT) {
  ascendsim::record("DataCopyL1ToUB", at, dst, src, params, subBlockId);
}
template <class T, uint8_t subBlockId = 0>
void DataCopyL1ToUB(ascendsim::L<T> dst, ascendsim::L<T> src, uint32_t count, ASC_AT) {
  DataCopyL1ToUB<T, subBlockId>(dst, src, DataCopyParams(1, ascendsim::bytes_of<T>(count) / 32, 0, 0), at);
}

template <class T>
struct InitConstValueParams {
  uint16_t repeatTimes = 0, blockNum = 0, dstGap = 0;
  T initValue = 0;
  constexpr InitConstValueParams() = default;
  constexpr InitConstValueParams(uint16_t repeats, uint16_t blocks, uint16_t gap, T value)
      : repeatTimes(repeats), blockNum(blocks), dstGap(gap), initValue(value) {}
  constexpr InitConstValueParams(uint16_t repeats, T value) : InitConstValueParams(repeats, 1, 0, value) {}
  ASC_FIELDS(repeatTimes, blockNum, dstGap)
};

template <class T, class U = T>
void Fill(ascendsim::L<T> dst, const InitConstValueParams<U>& params, ASC_AT) {
  ascendsim::record("Fill/cube", at, dst, params, ascendsim::Scalar(params.initValue));
}
template <class T, class U = T>
void InitConstValue(ascendsim::L<T> dst, const InitConstValueParams<U>& params, ASC_AT) {
  Fill(dst, params, at);
}

}  // namespace AscendC
