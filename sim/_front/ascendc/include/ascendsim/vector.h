// Element-wise vector calls.
#pragma once

#include "tensors.h"

namespace ascendsim {

// A mask parameter: a number of leading elements, or an array with a bit for each.
struct Mask {
  uint64_t low, high = 0;
  bool is_bits = false, is_set = true;
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>>>
  Mask(T count) : low(static_cast<uint64_t>(count)) {}
  Mask(const uint64_t bits[]) : low(bits[0]), high(bits[1]), is_bits(true) {}
  // Without `isSetMask` the argument counts for nothing, and so makes no record new.
  Mask set_if(bool set) const {
    Mask mask = set ? *this : Mask(0);
    mask.is_set = set;
    return mask;
  }
  ASC_FIELDS(low, high, is_bits, is_set)
};

}  // namespace ascendsim

namespace AscendC {

struct BinaryRepeatParams {
  uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1, dstRepStride = 8, src0RepStride = 8,
          src1RepStride = 8;
  constexpr BinaryRepeatParams() = default;
  constexpr BinaryRepeatParams(uint8_t dstBlk, uint8_t src0Blk, uint8_t src1Blk, uint8_t dstRep, uint8_t src0Rep,
                               uint8_t src1Rep)
      : dstBlkStride(dstBlk),
        src0BlkStride(src0Blk),
        src1BlkStride(src1Blk),
        dstRepStride(dstRep),
        src0RepStride(src0Rep),
        src1RepStride(src1Rep) {}
  ASC_FIELDS(dstBlkStride, src0BlkStride, src1BlkStride, dstRepStride, src0RepStride, src1RepStride)
};

#define ASC_BINARY(Name)                                                                                               \
  template <class T>                                                                                                   \
  void Name(ascendsim::L<T> dst, ascendsim::L<T> src0, ascendsim::L<T> src1, const int32_t& count, ASC_AT) {           \
    ascendsim::record(#Name "/count", at, dst, src0, src1, count);                                                     \
  }                                                                                                                    \
  template <class T, bool isSetMask = true>                                                                            \
  void Name(ascendsim::L<T> dst, ascendsim::L<T> src0, ascendsim::L<T> src1, ascendsim::Mask mask, uint8_t repeatTime, \
            const BinaryRepeatParams& params, ASC_AT) {                                                                \
    ascendsim::record(#Name "/mask", at, dst, src0, src1, mask.set_if(isSetMask), repeatTime, params);                 \
  }
ASC_BINARY(Add)

}  // namespace AscendC
