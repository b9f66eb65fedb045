// Scaling into and out of integer and 8-bit types.
#pragma once

#include "maths.h"

namespace ascendsim {

struct Groups {
  const char* policy;
  uint32_t m, n, groupSize;
  int32_t kDim;
  AscendC::RoundMode mode = AscendC::RoundMode::CAST_RINT;
  ASC_FIELDS(policy, m, n, groupSize, kDim, mode)
};
inline constexpr const char* policies[] = {"PER_TENSOR", "PER_CHANNEL", "PER_TOKEN", "PER_GROUP"};

// The elements of a tensor, by its shape if it has one. A scalar has `otherwise`.
template <class S>
uint32_t size_of(const S& factor, uint32_t otherwise) {
  if constexpr (is_local<S>) {
    return factor.GetShapeInfo().shapeDim ? GetShapeSize(factor.GetShapeInfo()) : factor.GetSize();
  } else {
    return otherwise;
  }
}

}  // namespace ascendsim

#define ASC_POLICIES(Name, ...)                                                     \
  enum class Name##Policy : int32_t{PER_TENSOR, PER_CHANNEL, PER_TOKEN, PER_GROUP}; \
  struct Name##Config {                                                             \
    Name##Policy policy;                                                            \
    bool hasOffset = false;                                                         \
    __VA_ARGS__ int32_t kDim = 1;                                                   \
  };                                                                                \
  struct Name##Params {                                                             \
    uint32_t m, n, groupSize = 0;                                                   \
  };
#define ASC_BY_POLICY(Name) (const Name##Config& config, class D, class T, class S, class O)
#define ASC_FACTORS const S &scale, const O &offset
#define ASC_SCALED(has_offset, ...)                                                                              \
  dst, src, ascendsim::operand<float>(scale), ascendsim::only_if(has_offset, ascendsim::operand<float>(offset)), \
      ascendsim::Groups {                                                                                        \
    ascendsim::policies[int(config.policy)], p.m, p.n, p.groupSize, config.kDim, __VA_ARGS__                     \
  }

namespace AscendC {

struct AscendQuantConfig {
  uint32_t calcCount = 0, offsetCount = 0, scaleCount = 0, workLocalSize = 0;
};
inline constexpr AscendQuantConfig ASCEND_QUANT_DEFAULT_CFG;
enum class DeQuantMode { DEQUANT_WITH_SINGLE_ROW, DEQUANT_WITH_MULTI_ROW };
struct DequantParams {
  uint32_t m, n, calCount;
};
struct AntiQuantShapeInfo {
  uint32_t offsetHeight = 0, offsetWidth = 0, scaleHeight = 0, scaleWidth = 0;
};

// The forms that name only the source's type, and those that name the target's first.
#define ASC_QUANT(types, D)                                                                                            \
  ASC_LIBRARY(AscendQuant, "", types, (ASC_L<D> dst, ASC_L<T> src),                                                    \
              (float scale, float offset, ascendsim::Extra count = {}), ascendsim::count_of(count, {}, src.GetSize()), \
              dst, src, scale, offset, ascendsim::count_of(count, {}, src.GetSize()))                                  \
  ASC_LIBRARY(AscendQuant, "", types, (ASC_L<D> dst, ASC_L<T> src),                                                    \
              (ASC_L<T> scale, ascendsim::Same<T> offset, ascendsim::Extra scales = {}, ascendsim::Extra count = {}),  \
              ascendsim::count_of(count, {}, src.GetSize()), dst, src, scale, offset,                                  \
              ascendsim::count_of(scales, {}, scale.GetSize()))                                                        \
  ASC_LIBRARY(                                                                                                         \
      AscendQuant, "", types, (ASC_L<D> dst, ASC_L<T> src),                                                            \
      (ASC_L<T> scale, ASC_L<T> offset, ascendsim::Extra scales = {}, uint32_t = 0, ascendsim::Extra count = {}),      \
      ascendsim::count_of(count, {}, src.GetSize()), dst, src, scale, offset,                                          \
      ascendsim::count_of(scales, {}, scale.GetSize()))
#define ASC_DEQUANT_OPTIONS class D, class S, DeQuantMode mode = DeQuantMode::DEQUANT_WITH_SINGLE_ROW
#define ASC_ANTIQUANT(factors, offset)                                                                            \
  ASC_LIBRARY(AscendAntiQuant, "", (class T, class D, bool isTranspose),                                          \
              (ASC_L<D> dst, ASC_L<T> src, ASC_OPEN factors), (uint32_t k, const AntiQuantShapeInfo& shape = {}), \
              src.GetSize(), dst, src, scale, offset, k,                                                          \
              shape.scaleHeight ? shape.scaleHeight * shape.scaleWidth : ascendsim::size_of(scale, 1), isTranspose)

// clang-format off
ASC_POLICIES(Quantize, RoundMode roundMode = RoundMode::CAST_RINT;) ASC_POLICIES(Dequantize) ASC_POLICIES(AntiQuantize)
ASC_LIBRARY(Quantize, "", ASC_BY_POLICY(Quantize), (ASC_L<D> dst, ASC_L<T> src), (ASC_FACTORS, const QuantizeParams& p),
            ASC_SCALED(config.hasOffset, config.roundMode))
ASC_LIBRARY(Dequantize, "", ASC_BY_POLICY(Dequantize), (ASC_L<D> dst, ASC_L<T> src, ASC_FACTORS),
            (const DequantizeParams& p), ASC_SCALED(false))
ASC_LIBRARY(AntiQuantize, "", ASC_BY_POLICY(AntiQuantize), (ASC_L<D> dst, ASC_L<T> src, ASC_FACTORS),
            (const AntiQuantizeParams& p), ASC_SCALED(config.hasOffset))

ASC_QUANT((class T, ASC_REUSE, const AscendQuantConfig& config = ASCEND_QUANT_DEFAULT_CFG), int8_t)
ASC_QUANT((class D, class T, ASC_REUSE), D)
ASC_LIBRARY(AscendDequant, "", (ASC_DEQUANT_OPTIONS), (ASC_L<D> dst, ASC_L<int32_t> src, ASC_L<S> scale), (DequantParams p),
            dst, src, scale, p.m, p.n, p.calCount, mode == DeQuantMode::DEQUANT_WITH_SINGLE_ROW)
ASC_LIBRARY(AscendDequant, "", (ASC_DEQUANT_OPTIONS), (ASC_L<D> dst, ASC_L<int32_t> src, S scale), (DequantParams p), dst,
            src, scale, p.m, p.n, p.calCount, mode == DeQuantMode::DEQUANT_WITH_SINGLE_ROW)
ASC_ANTIQUANT((ASC_L<D> offset, ASC_L<D> scale), offset) ASC_ANTIQUANT((ASC_L<D> scale), 0)
ASC_ANTIQUANT((ascendsim::Same<D> offset, ascendsim::Same<D> scale), offset) ASC_ANTIQUANT((ascendsim::Same<D> scale), 0)

template <ASC_DEQUANT_OPTIONS>
                                    // clang-format on
                                    void AscendDequant(ASC_L<D> dst, ASC_L<int32_t> src, ASC_L<S> scale, ASC_EXTRAS) {
  const int64_t cols = ascendsim::count_of(a, b, scale.GetSize());
  ascendsim::record("AscendDequant", at, a.work, dst, src, scale, cols ? src.GetSize() / cols : 0, cols, cols, false);
}

}  // namespace AscendC
