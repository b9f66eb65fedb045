// Moves between GM and UB that pad, loop, slice or change the layout, and atomic stores.
#pragma once

#include "moves.h"

namespace AscendC {

struct DataCopyExtParams {
  using Stride = std::conditional_t<__NPU_ARCH__ == 2201, uint32_t, int64_t>;
  uint16_t blockCount = 1;
  uint32_t blockLen = 0;
  Stride srcStride = 0, dstStride = 0;
  uint32_t rsv = 0;
  constexpr DataCopyExtParams() = default;
  constexpr DataCopyExtParams(uint16_t blockCount, uint32_t blockLen, Stride srcStride, Stride dstStride, uint32_t rsv)
      : blockCount(blockCount), blockLen(blockLen), srcStride(srcStride), dstStride(dstStride), rsv(rsv) {}
  ASC_FIELDS(blockCount, blockLen, srcStride, dstStride)
};

template <class T>
struct DataCopyPadExtParams {
  bool isPad = false;
  uint8_t leftPadding = 0, rightPadding = 0;
  T paddingValue = T(0);
  constexpr DataCopyPadExtParams() = default;
  constexpr DataCopyPadExtParams(bool isPad, uint8_t left, uint8_t right, T value)
      : isPad(isPad), leftPadding(left), rightPadding(right), paddingValue(value) {}
};

struct DataCopyPadParams {
  bool isPad = false;
  uint8_t leftPadding = 0, rightPadding = 0;
  uint64_t paddingValue = 0;  // an element's bits
  constexpr DataCopyPadParams() = default;
  constexpr DataCopyPadParams(bool isPad, uint8_t leftPadding, uint8_t rightPadding, uint64_t paddingValue)
      : isPad(isPad), leftPadding(leftPadding), rightPadding(rightPadding), paddingValue(paddingValue) {}
  ASC_FIELDS(isPad, leftPadding, rightPadding, paddingValue)
};

enum class PaddingMode : uint8_t { Normal, Compact };

template <class T, PaddingMode mode = PaddingMode::Normal>
void DataCopyPad(ascendsim::L<T> dst, ascendsim::G<T> src, const DataCopyExtParams& params,
                 const DataCopyPadExtParams<T>& pad, ASC_AT) {
  const DataCopyPadParams bits{pad.isPad, pad.leftPadding, pad.rightPadding, ascendsim::bits_of(pad.paddingValue)};
  ascendsim::record("DataCopyPad/in", at, dst, src, params, bits, mode == PaddingMode::Compact);
}
template <class T, PaddingMode mode = PaddingMode::Normal>
void DataCopyPad(ascendsim::L<T> dst, ascendsim::G<T> src, const DataCopyParams& params, const DataCopyPadParams& pad,
                 ASC_AT) {
  ascendsim::record("DataCopyPad/in", at, dst, src, params, pad, mode == PaddingMode::Compact);
}
template <class T, PaddingMode mode = PaddingMode::Normal>
void DataCopyPad(ascendsim::G<T> dst, ascendsim::L<T> src, const DataCopyExtParams& params, ASC_AT) {
  ascendsim::record("DataCopyPad/out", at, dst, src, params, mode == PaddingMode::Compact);
}
template <class T, PaddingMode mode = PaddingMode::Normal>
void DataCopyPad(ascendsim::G<T> dst, ascendsim::L<T> src, const DataCopyParams& params, ASC_AT) {
  ascendsim::record("DataCopyPad/out", at, dst, src, params, mode == PaddingMode::Compact);
}
template <class T, TPosition = TPosition::MAX>
void SetPadValue(T value, ASC_AT) {
  ascendsim::record("SetPadValue", at, ascendsim::bits_of(value));
}

ASC_ENUM(DataCopyMVType, UB_TO_OUT, OUT_TO_UB)
struct LoopModeParams {
  uint32_t loop1Size = 0, loop2Size = 0;
  uint64_t loop1SrcStride = 0, loop1DstStride = 0, loop2SrcStride = 0, loop2DstStride = 0;
  constexpr LoopModeParams() = default;
  constexpr LoopModeParams(uint32_t loop1Size, uint32_t loop2Size, uint64_t loop1SrcStride, uint64_t loop1DstStride,
                           uint64_t loop2SrcStride, uint64_t loop2DstStride)
      : loop1Size(loop1Size),
        loop2Size(loop2Size),
        loop1SrcStride(loop1SrcStride),
        loop1DstStride(loop1DstStride),
        loop2SrcStride(loop2SrcStride),
        loop2DstStride(loop2DstStride) {}
  ASC_FIELDS(loop1Size, loop2Size, loop1SrcStride, loop1DstStride, loop2SrcStride, loop2DstStride)
};
inline void SetLoopModePara(const LoopModeParams& loops, DataCopyMVType way, ASC_AT) {
  ascendsim::record("SetLoopModePara", at, way, loops);
}
inline void ResetLoopModePara(DataCopyMVType way, ASC_AT) { ascendsim::record("ResetLoopModePara", at, way); }

struct Nz2NdParamsFull {
  uint16_t ndNum = 1, nValue = 0, dValue = 0, srcNdMatrixStride = 1, srcNStride = 0, dstDStride = 0,
           dstNdMatrixStride = 1;
  constexpr Nz2NdParamsFull() = default;
  constexpr Nz2NdParamsFull(uint16_t ndNum, uint16_t nValue, uint16_t dValue, uint16_t srcNdMatrixStride,
                            uint16_t srcNStride, uint16_t dstDStride, uint16_t dstNdMatrixStride)
      : ndNum(ndNum),
        nValue(nValue),
        dValue(dValue),
        srcNdMatrixStride(srcNdMatrixStride),
        srcNStride(srcNStride),
        dstDStride(dstDStride),
        dstNdMatrixStride(dstNdMatrixStride) {}
  ASC_FIELDS(ndNum, nValue, dValue, srcNdMatrixStride, srcNStride, dstDStride, dstNdMatrixStride)
};
template <class T>
void DataCopy(ascendsim::G<T> dst, ascendsim::L<T> src, const Nz2NdParamsFull& params, ASC_AT) {
  ascendsim::record("DataCopy/Nz2Nd", at, dst, src, params);
}

constexpr int32_t K_MAX_DIM = 8;
struct SliceInfo {
  uint32_t startIndex = 0, endIndex = 31, stride = 0, burstLen = 1, shapeValue = 0;
  constexpr SliceInfo() = default;
  constexpr SliceInfo(uint32_t startIndex, uint32_t endIndex, uint32_t stride, uint32_t burstLen,
                      uint32_t shapeValue = 0)
      : startIndex(startIndex), endIndex(endIndex), stride(stride), burstLen(burstLen), shapeValue(shapeValue) {}
  ASC_FIELDS(startIndex, endIndex, stride, burstLen, shapeValue)
};
#define ASC_SLICE_COPY(Dst, Src)                                                                                       \
  template <class T>                                                                                                   \
  void DataCopy(const Dst<T>& dst, const Src<T>& src, const SliceInfo to[], const SliceInfo from[], uint32_t dims = 1, \
                ASC_AT) {                                                                                              \
    ascendsim::record("DataCopy/slices", at, dst, src, ascendsim::List(to, dims), ascendsim::List(from, dims));        \
  }
ASC_SLICE_COPY(LocalTensor, GlobalTensor)
ASC_SLICE_COPY(GlobalTensor, LocalTensor)

struct NdDmaConfig {
  static constexpr uint16_t unsetPad = 0xffff;
  bool isNearestValueMode = false;
  uint16_t loopLpSize = unsetPad, loopRpSize = unsetPad;
  bool ascOptimize = false;
  ASC_FIELDS(isNearestValueMode, loopLpSize, loopRpSize)
};
inline constexpr NdDmaConfig kDefaultNdDmaConfig;
template <uint8_t dims>
struct NdDmaLoopInfo {
  uint64_t loopSrcStride[dims] = {};
  uint32_t loopDstStride[dims] = {}, loopSize[dims] = {};
  uint8_t loopLpSize[dims] = {}, loopRpSize[dims] = {};
  ASC_FIELDS(loopSrcStride, loopDstStride, loopSize, loopLpSize, loopRpSize)
};
template <class T, uint8_t dims>
struct NdDmaParams {
  NdDmaLoopInfo<dims> loopInfo;
  T constantValue;
};
template <class T, uint8_t dims, const NdDmaConfig& config = kDefaultNdDmaConfig>
void DataCopy(ascendsim::L<T> dst, ascendsim::G<T> src, const NdDmaParams<T, dims>& params, ASC_AT) {
  ascendsim::record("DataCopy/axes", at, dst, src, params.loopInfo, ascendsim::bits_of(params.constantValue), config);
}
inline void NdDmaDci() {}

#define ASC_SET_ATOMIC(Name)                               \
  template <class T>                                       \
  void Name(ASC_AT) {                                      \
    ascendsim::record(#Name, at, ascendsim::type_of<T>()); \
  }
ASC_SET_ATOMIC(SetAtomicAdd)
ASC_SET_ATOMIC(SetAtomicMax)
ASC_SET_ATOMIC(SetAtomicMin)
ASC_SET_ATOMIC(SetAtomicType)
inline void SetAtomicNone(ASC_AT) { ascendsim::record("SetAtomicNone", at); }
inline void DisableDmaAtomic(ASC_AT) { SetAtomicNone(at); }

}  // namespace AscendC
