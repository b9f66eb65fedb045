// The library's reductions, running sums and sorts.
#pragma once

#include "base.h"
#include "tilings.h"

namespace AscendC {

enum class ReducePattern : uint32_t { AR, RA };
namespace Pattern::Reduce {
struct AR : std::true_type {};
struct RA : std::false_type {};
}  // namespace Pattern::Reduce

struct SumParams {
  uint32_t outter = 1, inner, n;
};
struct MeanParams {
  uint32_t outter = 1, inner, n;
};

enum class CumSumAlgorithm { CUMSUM_ALGORITHM_LINEBYLINE, CUMSUM_ALGORITHM_SKLANSKY };
struct CumSumConfig {
  bool isLastAxis = true, isReuseSource = false, outputLastRow = false;
  CumSumAlgorithm algorithm{};
};
inline constexpr CumSumConfig defaultCumSumConfig{true, false, true};
struct CumSumInfo {
  uint32_t outter = 0, inner = 0;
};

enum class SortType { RADIX_SORT, MERGE_SORT };
struct SortConfig {
  SortType type = SortType::RADIX_SORT;
  bool isDescend = false, hasSrcIndex = false, hasDstIndex = false;
};
inline constexpr SortConfig DEFAULT_SORT_CONFIG;

enum class TopKMode { TOPK_NORMAL, TOPK_NSMALL };
enum class TopKAlgo { RADIX_SELECT, MERGE_SORT };
enum class TopKOrder { UNSET, LARGEST, SMALLEST };
struct TopKConfig {
  TopKAlgo algo = TopKAlgo::MERGE_SORT;
  TopKOrder order = TopKOrder::UNSET;
  bool sorted = true;
};
inline constexpr TopKConfig defaultTopKConfig;
struct TopKInfo {
  int32_t outter = 1, inner, n;
  ASC_FIELDS(outter, inner, n)
};

}  // namespace AscendC

namespace ascendsim {

// Values and their indices.
template <class T, class U>
struct Paired {
  L<T> values;
  L<U> indices;
  void ascendsim_put() const { open_group(nullptr), put(values), put(indices), close_group(); }
};

}  // namespace ascendsim

#define ASC_OVER_AN_AXIS(Name)                                                                     \
  ASC_LIBRARY(Name, "/library", (class T, class pattern, ASC_REUSE), (ASC_L<T> dst, ASC_L<T> src), \
              (const uint32_t shape[], bool srcInnerPad), dst, src, shape[0], shape[1], srcInnerPad, pattern::value)
#define ASC_SORT_OPTIONS ASC_REUSE, const SortConfig& config = DEFAULT_SORT_CONFIG

namespace AscendC {

// clang-format off
ASC_OVER_AN_AXIS(ReduceSum) ASC_OVER_AN_AXIS(ReduceMean) ASC_OVER_AN_AXIS(ReduceMax) ASC_OVER_AN_AXIS(ReduceMin)
ASC_OVER_AN_AXIS(ReduceProd) ASC_OVER_AN_AXIS(ReduceAny) ASC_OVER_AN_AXIS(ReduceAll)
ASC_LIBRARY(Sum, "", (class T, int32_t reduceDim = -1, ASC_REUSE, bool isBasicBlock = false), (ASC_L<T> dst, ASC_L<T> src),
            (const SumParams& p), dst, src, p.outter, p.inner, p.n)
ASC_LIBRARY(Mean, "", (class T, class Sums = T, ASC_REUSE, bool isBasicBlock = false, int32_t reduceDim = -1),
            (ASC_L<T> dst, ASC_L<T> src), (const MeanParams& p), dst, src, p.outter, p.inner, p.n)
ASC_LIBRARY(ReduceXorSum, "", (class T, ASC_REUSE), (ASC_L<T> dst, ASC_L<T> src0, ASC_L<T> src1), (uint32_t count), count,
            dst, src0, src1)
ASC_LIBRARY(CumSum, "", (class T, const CumSumConfig& config = defaultCumSumConfig),
            (ASC_L<T> dst, ASC_L<T> lastRow, ASC_L<T> src), (const CumSumInfo& p), dst, src, p.outter, p.inner,
            config.isLastAxis, ascendsim::only_if(config.outputLastRow, lastRow))

ASC_LIBRARY(Sort, "/library", (class T, ASC_SORT_OPTIONS), (ASC_L<T> dst, ASC_L<T> src), (uint32_t count), count,
            ascendsim::only_if(true, dst), ascendsim::only_if(true, src), config.isDescend)
ASC_LIBRARY(Sort, "/library", (class T, ASC_SORT_OPTIONS), (ASC_L<T> dst, ASC_L<uint32_t> indices, ASC_L<T> src),
            (uint32_t count), count, ascendsim::Paired<T, uint32_t>{dst, indices}, ascendsim::only_if(true, src),
            config.isDescend)
ASC_LIBRARY(Sort, "/library", (class T, class U, ASC_SORT_OPTIONS),
            (ASC_L<T> dst, ASC_L<U> indices, ASC_L<T> src, ASC_L<U> given), (uint32_t count), count,
            ascendsim::Paired<T, U>{dst, indices}, ascendsim::Paired<T, U>{src, given}, config.isDescend)
ASC_LIBRARY(TopK, "", (class T, bool isInitIndex = false, bool isHasfinish = false, ASC_REUSE,
                       TopKMode mode = TopKMode::TOPK_NORMAL, const TopKConfig& config = defaultTopKConfig),
            (ASC_L<T> values, ASC_L<int32_t> indices, ASC_L<T> src, ASC_L<int32_t> given, ASC_L<bool> finished),
            (int32_t k, const TopkTiling&, const TopKInfo& info, bool isLargest = true), values, indices, src,
            ascendsim::only_if(isInitIndex, given), ascendsim::only_if(isHasfinish, finished), k, info,
            config.order == TopKOrder::UNSET ? isLargest : config.order == TopKOrder::LARGEST,
            mode == TopKMode::TOPK_NSMALL)
// clang-format on

}  // namespace AscendC
