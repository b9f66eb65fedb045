// What all vector calls share: masks, strides and the control word.
#pragma once

#include "tensors.h"

namespace AscendC {

struct BinaryRepeatParams {
  uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1, dstRepStride = 8, src0RepStride = 8,
          src1RepStride = 8;
  uint32_t blockNumber = 8;
  bool repeatStrideMode = false, strideSizeMode = false;
  constexpr BinaryRepeatParams() = default;
  constexpr BinaryRepeatParams(uint8_t dstBlk, uint8_t src0Blk, uint8_t src1Blk, uint8_t dstRep, uint8_t src0Rep,
                               uint8_t src1Rep)
      : dstBlkStride(dstBlk),
        src0BlkStride(src0Blk),
        src1BlkStride(src1Blk),
        dstRepStride(dstRep),
        src0RepStride(src0Rep),
        src1RepStride(src1Rep) {}
};

struct UnaryRepeatParams {
  uint16_t dstBlkStride = 1, srcBlkStride = 1;
  uint8_t dstRepStride = 8, srcRepStride = 8;
  uint32_t blockNumber = 8;
  bool repeatStrideMode = false, strideSizeMode = false, halfBlock = false;
  constexpr UnaryRepeatParams() = default;
  constexpr UnaryRepeatParams(uint16_t dstBlk, uint16_t srcBlk, uint8_t dstRep, uint8_t srcRep, bool halfBlock = false)
      : dstBlkStride(dstBlk), srcBlkStride(srcBlk), dstRepStride(dstRep), srcRepStride(srcRep), halfBlock(halfBlock) {}
};

}  // namespace AscendC

namespace ascendsim {

// A mask parameter: a number of leading elements, or an array with a bit for each.
struct Mask {
  uint64_t low, high = 0;
  bool is_bits = false;
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>>>
  Mask(T count) : low(static_cast<uint64_t>(count)) {}
  Mask(const uint64_t bits[]) : low(bits[0]), high(bits[1]), is_bits(true) {}
  ASC_FIELDS(low, high, is_bits)
};

// How far a call goes, where a count does not say. The strides are each operand's two, the destination first.
struct Repeats {
  bool sets_mask;
  Mask mask;  // which otherwise counts for nothing, and so makes no record new
  int64_t repeat, strides[6];
  Repeats(bool set, Mask mask, int64_t repeat, int64_t a = 1, int64_t b = 8, int64_t c = 1, int64_t d = 8,
          int64_t e = 1, int64_t f = 8)
      : sets_mask(set), mask(set ? mask : Mask(0)), repeat(repeat), strides{a, b, c, d, e, f} {}
  Repeats(bool set, Mask mask, int64_t repeat, const AscendC::UnaryRepeatParams& p)
      : Repeats(set, mask, repeat, p.dstBlkStride, p.dstRepStride, p.srcBlkStride, p.srcRepStride) {}
  Repeats(bool set, Mask mask, int64_t repeat, const AscendC::BinaryRepeatParams& p)
      : Repeats(set, mask, repeat, p.dstBlkStride, p.dstRepStride, p.src0BlkStride, p.src0RepStride, p.src1BlkStride,
                p.src1RepStride) {}
  ASC_FIELDS(sets_mask, mask, repeat, strides)
};

// On a2 a count form that does not set the mask goes by the one in force.
template <bool sets_mask>
auto counted(int64_t count) {
  if constexpr (sets_mask || __NPU_ARCH__ != 2201) {
    return count;
  } else {
    return Repeats(false, 0, 1);
  }
}

// A parameter of this type takes no part in deducing it.
template <class T>
using Same = typename std::enable_if<true, T>::type;

struct Control {
  static constexpr uint64_t reset = 1ull << 60;
  uint64_t word = reset | 1ull << 48;  // a half overflows to infinity, as in the Python languages
};

inline uint64_t control_bits(int first, int last) { return ~0ull >> (63 - last) >> first << first; }

inline void set_control(int first, int last, uint64_t bits, At at) {
  const uint64_t changed = control_bits(first, last);
  uint64_t& word = unit_state<Control>().word;
  word = (word & ~changed) | (bits & changed);
  record("SetCtrlSpr", at, word, changed);
}

}  // namespace ascendsim

namespace AscendC {

enum class MaskMode : uint8_t { NORMAL, COUNTER };

template <class T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(uint64_t high, uint64_t low, ASC_AT) {
  const uint64_t bits[] = {low, high};
  ascendsim::record("SetVectorMask", at, ascendsim::Mask(bits), false);
}
template <class T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(int32_t length, ASC_AT) {
  ascendsim::record("SetVectorMask", at, ascendsim::Mask(length), mode == MaskMode::COUNTER);
}
inline void SetMaskCount(ASC_AT) { ascendsim::record("SetMaskCount", at); }
inline void SetMaskNorm(ASC_AT) { ascendsim::record("SetMaskNorm", at); }
inline void ResetMask(ASC_AT) { ascendsim::record("ResetMask", at); }

template <int8_t first, int8_t last>
void SetCtrlSpr(int64_t value, ASC_AT) {
  ascendsim::set_control(first, last, uint64_t(value) << first, at);
}
template <int8_t first, int8_t last>
void ResetCtrlSpr(ASC_AT) {
  ascendsim::set_control(first, last, ascendsim::Control::reset, at);
}
template <int8_t first, int8_t last>
int64_t GetCtrlSpr() {
  return (ascendsim::unit_state<ascendsim::Control>().word & ascendsim::control_bits(first, last)) >> first;
}

enum class SaturationMode : uint8_t { FLOAT = 48, CAST = 59 };  // as bits of the control word
template <SaturationMode mode>
void SetSaturationFlag(bool on, ASC_AT) {
  SetCtrlSpr<int8_t(mode), int8_t(mode)>(!on, at);
}
template <SaturationMode mode>
bool GetSaturationFlag() {
  return !GetCtrlSpr<int8_t(mode), int8_t(mode)>();
}

}  // namespace AscendC
