// Plain moves.
#pragma once

#include "tensors.h"

namespace AscendC {

struct DataCopyParams {
  uint16_t blockCount, blockLen;
  union {
    uint16_t srcStride, srcGap;
  };
  union {
    uint16_t dstStride, dstGap;
  };
  constexpr DataCopyParams() : DataCopyParams(1, 0, 0, 0) {}
  constexpr DataCopyParams(uint16_t count, uint16_t length, uint16_t srcStride, uint16_t dstStride)
      : blockCount(count), blockLen(length), srcStride(srcStride), dstStride(dstStride) {}
  ASC_FIELDS(blockCount, blockLen, srcStride, dstStride)
};

#define ASC_DATA_COPY(Dst, Src)                                                               \
  template <class T>                                                                          \
  void DataCopy(const Dst<T>& dst, const Src<T>& src, uint32_t count, ASC_AT) {               \
    ascendsim::record("DataCopy/count", at, dst, src, count);                                 \
  }                                                                                           \
  template <class T>                                                                          \
  void DataCopy(const Dst<T>& dst, const Src<T>& src, const DataCopyParams& params, ASC_AT) { \
    ascendsim::record("DataCopy/blocks", at, dst, src, params);                               \
  }
ASC_DATA_COPY(LocalTensor, GlobalTensor)
ASC_DATA_COPY(GlobalTensor, LocalTensor)
ASC_DATA_COPY(LocalTensor, LocalTensor)

}  // namespace AscendC
