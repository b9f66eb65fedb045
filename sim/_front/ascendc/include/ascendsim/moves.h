// Plain moves.
#pragma once

#include "tensors.h"

namespace ascendsim {

// A vec unit has its cube load TSCM. matmul/requests.h fills this in.
struct Relay {
  void (*begin)(At), (*end)(At);
  const void* (*stage)(const Local& dst, const Local& src, int64_t bytes, At);  // in GM, if UB has no path to L1
};
inline Relay relay;

// `span_bytes` is how far it reads.
template <class Dst, class Src, class... P>
void record_move(const char* name, At at, int64_t, const Dst& dst, const Src& src, const P&... params) {
  record(name, at, dst, src, params...);
}
template <class T, class... P>
void record_move(const char* name, At at, int64_t, L<T> dst, G<T> src, const P&... params) {
  const bool is_relayed = relay.begin && !block.on_cube && dst.local.position == TPosition::TSCM;
  if (is_relayed) relay.begin(at);
  record(name, at, dst, src, params...);
  if (is_relayed) relay.end(at);
}
template <class T, class... P>
void record_move(const char* name, At at, int64_t span_bytes, L<T> dst, L<T> src, const P&... params) {
  if (!relay.stage || block.on_cube || dst.local.position != TPosition::TSCM || span_bytes <= 0)
    return record(name, at, dst, src, params...);
  record_move(name, at, 0, dst, global_at((T*)relay.stage(dst.local, src.local, span_bytes, at)), params...);
}

}  // namespace ascendsim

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
  int64_t ascendsim_span() const { return 32 * (int64_t(blockCount) * (blockLen + srcStride) - srcStride); }
};

#define ASC_DATA_COPY(Dst, Src)                                                                   \
  template <class T>                                                                              \
  void DataCopy(const Dst<T>& dst, const Src<T>& src, uint32_t count, ASC_AT) {                   \
    ascendsim::record_move("DataCopy/count", at, ascendsim::bytes_of<T>(count), dst, src, count); \
  }                                                                                               \
  template <class T>                                                                              \
  void DataCopy(const Dst<T>& dst, const Src<T>& src, const DataCopyParams& params, ASC_AT) {     \
    ascendsim::record_move("DataCopy/blocks", at, params.ascendsim_span(), dst, src, params);     \
  }
ASC_DATA_COPY(LocalTensor, GlobalTensor)
ASC_DATA_COPY(GlobalTensor, LocalTensor)
ASC_DATA_COPY(LocalTensor, LocalTensor)

}  // namespace AscendC
