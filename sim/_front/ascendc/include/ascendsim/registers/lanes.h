// Register instructions that fill, pick, reduce or rearrange lanes.
#pragma once

#include "types.h"

namespace AscendC::Reg {

ASC_ENUM(IndexOrder, INCREASE_ORDER, DECREASE_ORDER)
ASC_ENUM(GatherMaskMode, NO_STORE_REG, STORE_REG)
ASC_ENUM(HistogramsBinType, BIN0, BIN1)
ASC_ENUM(HistogramsType, FREQUENCY, ACCUMULATE)
enum class PairReduce { SUM };

template <class T = DefaultType, class U, class S>
ASC_VOID(S)
Duplicate(S& dst, U scalar, ASC_AT) {
  ascendsim::trace("Duplicate/all", at, dst, ascendsim::Scalar(scalar));
}
template <class T = DefaultType, ASC_MODE, class U, class S, class = std::enable_if_t<!std::is_same_v<S, U>>>
ASC_VOID(S)
Duplicate(S& dst, const U& scalar, ASC_MASK mask, ASC_AT) {
  ascendsim::trace("Duplicate", at, mode, mask, dst, ascendsim::Scalar(scalar));
}
template <class T = DefaultType, HighLowPart part = HighLowPart::LOWEST, ASC_MODE, class S>
ASC_VOID(S)
Duplicate(S& dst, const S& src, ASC_MASK mask, ASC_AT) {
  ascendsim::trace("Duplicate/lane", at, part, mode, mask, dst, src);
}

template <class T = DefaultType, IndexOrder order = IndexOrder::INCREASE_ORDER, class U, class S>
ASC_VOID(S)
Arange(S& dst, U first, ASC_AT) {
  ascendsim::trace("Arange", at, order, dst, ascendsim::Scalar(first));
}

#define ASC_REG_MOVE(Name)                                                               \
  template <class T = DefaultType, MaskMergeMode mode = MaskMergeMode::MERGING, class U> \
  ASC_VOID(U)                                                                            \
  Name(U& dst, const U& src, ASC_MASK mask, ASC_AT) {                                    \
    ascendsim::trace(#Name, at, mode, mask, dst, src);                                   \
  }                                                                                      \
  template <class T = DefaultType, class U>                                              \
  ASC_VOID(U)                                                                            \
  Name(U& dst, const U& src, ASC_AT) {                                                   \
    ascendsim::trace("copy", at, dst, src);                                              \
  }
#define ASC_SQUEEZE(Name)                                                                        \
  template <class T = DefaultType, GatherMaskMode store = GatherMaskMode::NO_STORE_REG, class U> \
  ASC_VOID(U)                                                                                    \
  Name(U& dst, const U& src, ASC_MASK mask, ASC_AT) {                                            \
    ascendsim::trace(#Name, at, store, mask, dst, src);                                          \
  }
#define ASC_SHUFFLE(Name)                                        \
  template <class T = DefaultType, class U>                      \
  ASC_VOID(U)                                                    \
  Name(U& dst0, U& dst1, const U& src0, const U& src1, ASC_AT) { \
    ascendsim::trace(#Name, at, dst0, dst1, src0, src1);         \
  }
#define ASC_REG_REDUCE(Kind, KIND)                                                    \
  template <class T = DefaultType, class U = DefaultType, ASC_MODE, class S, class V> \
  ASC_VOID(S)                                                                         \
  Reduce##Kind(S& dst, const V& src, ASC_MASK mask, ASC_AT) {                         \
    ascendsim::trace("Reduce", at, ReduceType::KIND, mode, mask, dst, src);           \
  }                                                                                   \
  template <class T = DefaultType, ASC_MODE, class S, class V>                        \
  ASC_VOID(S)                                                                         \
  Reduce##Kind##WithDataBlock(S& dst, const V& src, ASC_MASK mask, ASC_AT) {          \
    ascendsim::trace("ReduceDataBlock", at, ReduceType::KIND, mode, mask, dst, src);  \
  }
// clang-format off
ASC_REG_MOVE(Move) ASC_REG_MOVE(Copy) ASC_SQUEEZE(Squeeze) ASC_SQUEEZE(GatherMask)
ASC_SHUFFLE(Interleave) ASC_SHUFFLE(DeInterleave)
ASC_REG_REDUCE(Sum, SUM) ASC_REG_REDUCE(Max, MAX) ASC_REG_REDUCE(Min, MIN)
    // clang-format on

    template <ReduceType type = ReduceType::SUM, class T = DefaultType, class U = DefaultType, ASC_MODE, class S,
              class V>
    ASC_VOID(S)
    Reduce(S& dst, const V& src, ASC_MASK mask, ASC_AT) {
  ascendsim::trace("Reduce", at, type, mode, mask, dst, src);
}
template <ReduceType type = ReduceType::SUM, class T = DefaultType, ASC_MODE, class S, class V>
ASC_VOID(S)
ReduceDataBlock(S& dst, const V& src, ASC_MASK mask, ASC_AT) {
  ascendsim::trace("ReduceDataBlock", at, type, mode, mask, dst, src);
}
template <PairReduce = PairReduce::SUM, class T = DefaultType, ASC_MODE, class U>
ASC_VOID(U)
PairReduceElem(U& dst, const U& src, ASC_MASK mask, ASC_AT) {
  ascendsim::trace("PairReduceElem", at, mode, mask, dst, src);
}
template <class T = DefaultType, ASC_MODE, class U>
ASC_VOID(U)
PairReduceSum(U& dst, const U& src, ASC_MASK mask, ASC_AT) {
  PairReduceElem<PairReduce::SUM, T, mode>(dst, src, mask, at);
}

template <class T = DefaultType, class U>
ASC_VOID(U)
Select(U& dst, const U& src0, const U& src1, ASC_MASK mask, ASC_AT) {
  ascendsim::trace("Select", at, MaskMergeMode::ZEROING, mask, dst, src0, src1);
}
template <class T = DefaultType, class U = DefaultType, class S, class V>
ASC_VOID(S)
Gather(S& dst, const S& src, const V& index, ASC_AT) {
  ascendsim::trace("Gather/lanes", at, dst, src, index);
}
template <class T = DefaultType, class U>
ASC_VOID(U)
Unsqueeze(U& dst, ASC_MASK mask, ASC_AT) {
  ascendsim::trace("Unsqueeze", at, mask, dst);
}
template <class T = DefaultType, class U = DefaultType, HistogramsBinType bins, HistogramsType type, class S, class V>
ASC_VOID(V)
Histograms(V& dst, const S& src, ASC_MASK mask, ASC_AT) {
  ascendsim::trace("Histograms", at, bins, type, mask, dst, src);
}

}  // namespace AscendC::Reg
