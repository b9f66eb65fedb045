// The library's calls that reshape, filter or fill.
#pragma once

#include "../shuffles.h"
#include "base.h"
#include "tilings.h"

namespace AscendC {

struct BroadcastTiling {
  uint32_t oriRank = 0;
  bool srcInnerPad = false;
};
struct PadParams {
  uint16_t leftPad, rightPad;
  int32_t padValue;
  constexpr PadParams(uint16_t left = 0, uint16_t right = 0, int32_t value = 0)
      : leftPad(left), rightPad(right), padValue(value) {}
  ASC_FIELDS(leftPad, rightPad, padValue)
};
struct UnPadParams {
  uint16_t leftPad, rightPad;
  constexpr UnPadParams(uint16_t left = 0, uint16_t right = 0) : leftPad(left), rightPad(right) {}
  ASC_FIELDS(leftPad, rightPad)
};
struct DropOutShapeInfo {
  uint32_t firstAxis = 0, srcLastAxis = 0, maskLastAxis = 0;
  ASC_FIELDS(firstAxis, srcLastAxis, maskLastAxis)
};
struct SelectWithBytesMaskShapeInfo {
  uint32_t firstAxis = 0, srcLastAxis = 0, maskLastAxis = 0;
  ASC_FIELDS(firstAxis, srcLastAxis, maskLastAxis)
};

#define ASC_BROADCAST(Name)                                                                                        \
  template <class T, int32_t dims, int32_t axis, ASC_REUSE>                                                        \
  void Name(ASC_L<T> dst, ASC_L<T> src, const uint32_t wanted[], const uint32_t given[], ASC_L<uint8_t> work = {}, \
            ASC_AT) {                                                                                              \
    ascendsim::record(#Name, at, ascendsim::Work{work.local}, dst, src, ascendsim::List(wanted, dims),             \
                      ascendsim::List(given, dims), false);                                                        \
  }
#define ASC_BY_BYTES(Name, key)                                                                     \
  template <class T, class U, bool isReuseMask = true, class S, class V>                            \
  void Name(ASC_L<T> dst, const S& src0, const V& src1, ASC_L<U> mask, ASC_L<uint8_t> work,         \
            const SelectWithBytesMaskShapeInfo& shape, ASC_AT) {                                    \
    ascendsim::record(#Name key, at, ascendsim::Work{work.local}, dst, ascendsim::operand<T>(src0), \
                      ascendsim::operand<T>(src1), mask, shape);                                    \
  }
#define ASC_TRANSPOSE(Name, key)                                  \
  ASC_LIBRARY(Name, key, (class T), (ASC_L<T> dst, ASC_L<T> src), \
              (TransposeType type, const ConfusionTransposeTiling& t), dst, src, type, t.shape)
#define ASC_FILL_GM(Name, key)                                                           \
  template <class T>                                                                     \
  void Name(ascendsim::G<T> dst, uint64_t count, ascendsim::Same<T> value = 0, ASC_AT) { \
    ascendsim::record(#Name key, at, dst, count, ascendsim::Scalar(value));              \
  }

// clang-format off
ASC_BROADCAST(Broadcast) ASC_BROADCAST(BroadCast)
ASC_BY_BYTES(Select, "/library") ASC_BY_BYTES(SelectWithBytesMask, "")
ASC_TRANSPOSE(Transpose, "/library") ASC_TRANSPOSE(ConfusionTranspose, "")
ASC_FILL_GM(Fill, "/GM") ASC_FILL_GM(InitOutput, "") ASC_FILL_GM(InitGlobalMemory, "")
ASC_LIBRARY(Pad, "", (class T), (ASC_L<T> dst, ASC_L<T> src, const PadParams& p), (const tiling::PadTiling& t), dst, src,
            t.srcHeight, t.srcWidth, t.srcOriWidth, p)
ASC_LIBRARY(UnPad, "", (class T), (ASC_L<T> dst, ASC_L<T> src, const UnPadParams& p), (const tiling::UnPadTiling& t), dst,
            src, t.srcHeight, t.srcWidth, p)
ASC_LIBRARY(DropOut, "", (class T, bool isInitBitMode = false, uint32_t mode = 0),
            (ASC_L<T> dst, ASC_L<T> src, ASC_L<uint8_t> mask), (float keepProb, const DropOutShapeInfo& shape), dst, src,
            mask, keepProb, mode, shape)

template <class T, int rank = -1, uint32_t* = nullptr, uint32_t* = nullptr>
                        // clang-format on
                        void GetBroadcastTilingInfo(uint32_t dims, const uint32_t*, const uint32_t*, bool srcInnerPad,
                                                    BroadcastTiling& t) {
  t = {dims, srcInnerPad};
}
template <class T, int rank = -1, uint32_t* = nullptr, uint32_t* = nullptr, bool = false>
void Broadcast(ASC_L<T> dst, ASC_L<T> src, const uint32_t* wanted, const uint32_t* given, BroadcastTiling* t, ASC_AT) {
  if (t->oriRank - 1 > 8)
    ascendsim::fail("operand", at, "Broadcast: fill the tiling with GetBroadcastTilingInfo, for 1 to 9 axes");
  ascendsim::record("Broadcast", at, ascendsim::Work(), dst, src, ascendsim::List(wanted, t->oriRank),
                    ascendsim::List(given, t->oriRank), t->srcInnerPad);
}

}  // namespace AscendC
