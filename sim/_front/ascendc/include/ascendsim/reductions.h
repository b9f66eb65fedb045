// Reductions: by repeat, block or pair, and of a whole tensor.
#pragma once

#include "vector.h"

namespace ascendsim {

// Where the latest operation of one kind left a result. A read of its register waits for that.
template <int kind>
struct LastResult {
  Local local;
  template <class Value>
  static Value fetch(const char* name, const char* maker, At at) {
    const Local& last = unit_state<LastResult>().local;
    if (!last.buffer && !block.on_cube) fail("operand", at, "%s: no %s has run yet on this unit", name, maker);
    return read<Value>(name, at, AscendC::LocalTensor<uint16_t>(last));
  }
};
using LastSum = LastResult<0>;

}  // namespace ascendsim

namespace AscendC {

ASC_ENUM(ReduceOrder, ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX)
ASC_ENUM(ReduceType, SUM, MAX, MIN)

#define ASC_REDUCE_STRIDES int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride
#define ASC_REDUCE(Name, group, kind, order)                                                                           \
  ascendsim::record(#Name, at,                                                                                         \
                    ascendsim::Repeats(isSetMask, mask, repeatTime, 1, dstRepStride, srcBlkStride, srcRepStride), dst, \
                    src, group, kind, order)
#define ASC_BY_REPEAT(Name, KIND)                                                                     \
  template <class T, bool isSetMask = true, class U>                                                  \
  void Name(ASC_L<U> dst, ASC_L<T> src, ascendsim::Mask mask, int32_t repeatTime, ASC_REDUCE_STRIDES, \
            ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, ASC_AT) {                             \
    ASC_REDUCE(Name, "", ReduceType::KIND, order);                                                    \
  }
#define ASC_BY_PART(Name, group, KIND)                                                                          \
  template <class T, bool isSetMask = true>                                                                     \
  void Name(ASC_L<T> dst, ASC_L<T> src, int32_t repeatTime, ascendsim::Mask mask, ASC_REDUCE_STRIDES, ASC_AT) { \
    ASC_REDUCE(Name, group, ReduceType::KIND, ReduceOrder::ORDER_ONLY_VALUE);                                   \
  }
#define ASC_BY_TYPE(Name, group)                                                                      \
  template <ReduceType kind, class T, class U, bool isSetMask = true>                                 \
  void Name(ASC_L<T> dst, ASC_L<U> src, ascendsim::Mask mask, int32_t repeatTime, ASC_REDUCE_STRIDES, \
            ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, ASC_AT) {                             \
    ASC_REDUCE(Name, group, kind, order);                                                             \
  }
#define ASC_EXTREME(Name)                                                                                              \
  template <class T>                                                                                                   \
  void Name(ASC_L<T> dst, ASC_L<T> src, ASC_L<T> work, int32_t count, bool calIndex = false, ASC_AT) {                 \
    ascendsim::record(#Name, at, count, dst, src, work, calIndex);                                                     \
  }                                                                                                                    \
  template <class T>                                                                                                   \
  void Name(ASC_L<T> dst, ASC_L<T> src, ASC_L<T> work, ascendsim::Mask mask, int32_t repeatTime, int32_t srcRepStride, \
            bool calIndex = false, ASC_AT) {                                                                           \
    ascendsim::record(#Name, at, ascendsim::Repeats(true, mask, repeatTime, 1, srcRepStride), dst, src, work,          \
                      calIndex);                                                                                       \
  }

// clang-format off
ASC_BY_REPEAT(WholeReduceSum, SUM) ASC_BY_REPEAT(WholeReduceMax, MAX) ASC_BY_REPEAT(WholeReduceMin, MIN)
ASC_BY_PART(BlockReduceSum, "g", SUM) ASC_BY_PART(BlockReduceMax, "g", MAX) ASC_BY_PART(BlockReduceMin, "g", MIN)
ASC_BY_PART(PairReduceSum, "p", SUM)
ASC_BY_TYPE(ReduceRepeat, "") ASC_BY_TYPE(ReduceDataBlock, "g") ASC_BY_TYPE(ReducePairElem, "p")
ASC_EXTREME(ReduceMax) ASC_EXTREME(ReduceMin)

template <class T, bool isSetMask = true>
                // clang-format on
                void RepeatReduceSum(ASC_L<T> dst, ASC_L<T> src, int32_t repeatTime, int32_t mask,
                                     int32_t /* dstBlkStride */, int32_t srcBlkStride, int32_t dstRepStride,
                                     int32_t srcRepStride, ASC_AT) {
  ASC_REDUCE(RepeatReduceSum, "", ReduceType::SUM, ReduceOrder::ORDER_ONLY_VALUE);
}

template <class T, bool isSetMask = true>
void ReduceSum(ASC_L<T> dst, ASC_L<T> src, ASC_L<T> work, int32_t count, ASC_AT) {
  ascendsim::unit_state<ascendsim::LastSum>().local = dst.local;
  ascendsim::record("ReduceSum/count", at, ascendsim::counted<isSetMask>(count), dst, src, work);
}
template <class T>
void ReduceSum(ASC_L<T> dst, ASC_L<T> src, ASC_L<T> work, ascendsim::Mask mask, int32_t repeatTime,
               int32_t srcRepStride, ASC_AT) {
  ascendsim::record("ReduceSum", at, ascendsim::Repeats(true, mask, repeatTime, 1, srcRepStride), dst, src, work,
                    false);
}
template <class T>
T GetAccVal(ASC_AT) {
  return ascendsim::LastSum::fetch<T>("GetAccVal", "ReduceSum with a count", at);
}
template <class T>
T GetReduceRepeatSumSpr(ASC_AT) {
  return ascendsim::LastSum::fetch<T>("GetReduceRepeatSumSpr", "ReduceSum with a count", at);
}

}  // namespace AscendC
