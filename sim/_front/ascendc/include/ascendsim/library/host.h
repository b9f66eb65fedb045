// The library's host functions. Ours needs no scratch tensor, so they ask for a token one, and tilings get only shapes.
#pragma once

#include "tilings.h"

namespace ge {

enum DataType {
  DT_FLOAT,
  DT_FLOAT16,
  DT_INT8,
  DT_INT32,
  DT_UINT8,
  DT_INT16 = 6,
  DT_UINT16,
  DT_UINT32,
  DT_INT64,
  DT_UINT64,
  DT_DOUBLE,
  DT_BOOL,
  DT_BF16 = 27,
  DT_INT4 = 29,
  DT_HIFLOAT8 = 34,
  DT_FLOAT8_E5M2,
  DT_FLOAT8_E4M3FN
};

// A template, so that only a program which uses it pays for its vector.
template <class Size>
class BasicShape {
 public:
  BasicShape() = default;
  explicit BasicShape(const std::vector<Size>& sizes) : sizes_(sizes) {}
  size_t GetDimNum() const { return sizes_.size(); }
  Size GetDim(size_t axis) const { return axis < sizes_.size() ? sizes_[axis] : 0; }
  std::vector<Size> GetDims() const { return sizes_; }
  Size GetShapeSize() const {
    Size size = !sizes_.empty();
    for (Size each : sizes_) size *= each;
    return size;
  }

 private:
  std::vector<Size> sizes_;
};
using Shape = BasicShape<int64_t>;

}  // namespace ge

namespace ascendsim {

constexpr uint32_t token_bytes = 256;

// The largest size is the argument at `position`, from the end if that is negative, and the smallest follows it.
template <int position, class... A>
bool report_sizes(uint32_t largest, uint32_t smallest, A&... arguments) {
  constexpr int first = position < 0 ? int(sizeof...(A)) + position : position;
  std::get<first>(std::tie(arguments...)) = largest;
  std::get<first + 1>(std::tie(arguments...)) = smallest;
  return true;
}

template <class Tiling, class Shape>
bool fill_rows(Tiling& t, const Shape& shape, int64_t original) {
  t = {};
  t.bLength = shape.GetDim(0), t.sLength = shape.GetDim(1), t.hLength = shape.GetDim(2);
  t.originalHLength = original ? original : t.hLength;
  return true;
}

}  // namespace ascendsim

#define ASC_REPORTS(Name, position, first, second)                         \
  template <class... A>                                                    \
  bool Name(A&&... arguments) {                                            \
    return ascendsim::report_sizes<position>(first, second, arguments...); \
  }
#define ASC_SIZES_AT(Name, position) ASC_REPORTS(Name, position, ascendsim::token_bytes, ascendsim::token_bytes)
#define ASC_SIZES(Name) ASC_SIZES_AT(Get##Name##MaxMinTmpSize, -2)
#define ASC_SIZE(Name)             \
  template <class... A>            \
  uint32_t Name(const A&...) {     \
    return ascendsim::token_bytes; \
  }
#define ASC_EACH_SIZE(Name) ASC_SIZE(Get##Name##MaxTmpSize) ASC_SIZE(Get##Name##MinTmpSize)
#define ASC_FUNCTION_SIZES(Name) ASC_SIZES(Name) ASC_REPORTS(Get##Name##TmpBufferFactorSize, -2, 1, 0)
#define ASC_UNREAD_TILING(Name) \
  template <class... A>         \
  bool Name(const A&...) {      \
    return true;                \
  }
#define ASC_ROW_TILING(Name, Tiling)                                   \
  template <class Shape>                                               \
  bool Name(const Shape& shape, uint32_t, uint32_t, bool, Tiling& t) { \
    return ascendsim::fill_rows(t, shape, shape.GetDim(3));            \
  }
#define ASC_SOFTMAX_TILING(Name, ...)                                                                              \
  template <class Size, class Tiling>                                                                              \
  void Name(const ge::BasicShape<Size>& shape, __VA_ARGS__, Tiling& t, bool = false, bool = false, bool = false) { \
    t.srcSize = shape.GetShapeSize(), t.srcK = shape.GetDim(shape.GetDimNum() - 1),                                \
    t.srcM = t.srcK ? t.srcSize / t.srcK : 0;                                                                      \
  }
#define ASC_TRANSPOSE_TILING(Name, ...)                                     \
  template <class Shape>                                                    \
  void Name(const Shape& shape, __VA_ARGS__, ConfusionTransposeTiling& t) { \
    for (int i = 0, axis = int(shape.GetDimNum()) - 4; i < 4; ++i, ++axis)  \
      t.shape[i] = axis < 0 ? 1 : shape.GetDim(axis);                       \
  }

namespace AscendC {

using TensorShape = ge::Shape;
using TensorDataType = ge::DataType;

// clang-format off
ASC_FUNCTION_SIZES(Acos) ASC_FUNCTION_SIZES(Acosh) ASC_FUNCTION_SIZES(AntiQuantize) ASC_FUNCTION_SIZES(AscendAntiQuant)
ASC_FUNCTION_SIZES(AscendDequant) ASC_FUNCTION_SIZES(AscendQuant) ASC_FUNCTION_SIZES(Asin) ASC_FUNCTION_SIZES(Asinh)
ASC_FUNCTION_SIZES(Atan) ASC_FUNCTION_SIZES(Atanh) ASC_FUNCTION_SIZES(Axpy) ASC_FUNCTION_SIZES(BitwiseAnd)
ASC_FUNCTION_SIZES(BitwiseNot) ASC_FUNCTION_SIZES(BitwiseOr) ASC_FUNCTION_SIZES(BitwiseXor) ASC_FUNCTION_SIZES(Ceil)
ASC_FUNCTION_SIZES(Clamp) ASC_FUNCTION_SIZES(Cos) ASC_FUNCTION_SIZES(Cosh) ASC_FUNCTION_SIZES(Dequantize)
ASC_FUNCTION_SIZES(Digamma) ASC_FUNCTION_SIZES(Erf) ASC_FUNCTION_SIZES(Erfc) ASC_FUNCTION_SIZES(Exp)
ASC_FUNCTION_SIZES(Floor) ASC_FUNCTION_SIZES(Fma) ASC_FUNCTION_SIZES(Fmod) ASC_FUNCTION_SIZES(Frac)
ASC_FUNCTION_SIZES(GeGLU) ASC_FUNCTION_SIZES(Hypot) ASC_FUNCTION_SIZES(IsInf) ASC_FUNCTION_SIZES(IsNan)
ASC_FUNCTION_SIZES(Lgamma) ASC_FUNCTION_SIZES(Log) ASC_FUNCTION_SIZES(Log10) ASC_FUNCTION_SIZES(Log2)
ASC_FUNCTION_SIZES(LogicalAnd) ASC_FUNCTION_SIZES(LogicalAnds) ASC_FUNCTION_SIZES(LogicalNot)
ASC_FUNCTION_SIZES(LogicalOr) ASC_FUNCTION_SIZES(LogicalOrs) ASC_FUNCTION_SIZES(LogicalXor) ASC_FUNCTION_SIZES(Mean)
ASC_FUNCTION_SIZES(Power) ASC_FUNCTION_SIZES(Quantize) ASC_FUNCTION_SIZES(Rint) ASC_FUNCTION_SIZES(Round)
ASC_FUNCTION_SIZES(Sign) ASC_FUNCTION_SIZES(Sin) ASC_FUNCTION_SIZES(SinCos) ASC_FUNCTION_SIZES(Sinh)
ASC_FUNCTION_SIZES(Tan) ASC_FUNCTION_SIZES(Tanh) ASC_FUNCTION_SIZES(Trunc) ASC_FUNCTION_SIZES(Where)
ASC_FUNCTION_SIZES(Xor) ASC_SIZES(Arange) ASC_SIZES(ArithProgression) ASC_SIZES(BroadCast) ASC_SIZES(ConfusionTranspose)
ASC_SIZES(CumSum) ASC_SIZES(DeepNorm) ASC_SIZES(DropOut) ASC_SIZES(Gelu) ASC_SIZES(GroupNorm) ASC_SIZES(LayerNorm)
ASC_SIZES(LayerNormGrad) ASC_SIZES(LayerNormGradBeta) ASC_SIZES(Normalize) ASC_SIZES(Pad) ASC_SIZES(ReGlu)
ASC_SIZES(ReduceAll) ASC_SIZES(ReduceAny) ASC_SIZES(ReduceMax) ASC_SIZES(ReduceMean) ASC_SIZES(ReduceMin)
ASC_SIZES(ReduceProd) ASC_SIZES(ReduceSum) ASC_SIZES(ReduceXorSum) ASC_SIZES(Select) ASC_SIZES(SelectWithBytesMask)
ASC_SIZES(Sigmoid) ASC_SIZES(Sum) ASC_SIZES(TopK) ASC_SIZES(Transpose) ASC_SIZES(UnPad)
ASC_SIZES(WelfordFinalize) ASC_SIZES(WelfordUpdate)
ASC_SIZES_AT(GetSwiGLUMaxMinTmpSize, 2) ASC_SIZES_AT(GetRmsNormMaxMinTmpSize, 2) ASC_SIZES_AT(GetBatchNormMaxMinTmpSize, 4)
ASC_SIZES_AT(GetSiluTmpSize, -2) ASC_SIZES_AT(GetSwishTmpSize, -2) ASC_SIZE(GetConcatTmpSize)
ASC_EACH_SIZE(SoftMax) ASC_EACH_SIZE(SoftMaxFlash) ASC_EACH_SIZE(SoftMaxFlashV2) ASC_EACH_SIZE(SoftMaxGrad)
ASC_EACH_SIZE(LogSoftMax) ASC_EACH_SIZE(Gelu) ASC_EACH_SIZE(DropOut) ASC_EACH_SIZE(Select)
ASC_EACH_SIZE(SelectWithBytesMask) ASC_EACH_SIZE(AscendAntiQuant)

ASC_SOFTMAX_TILING(SoftMaxTilingFunc, uint32_t, uint32_t) ASC_SOFTMAX_TILING(LogSoftMaxTilingFunc, uint32_t, uint32_t)
ASC_SOFTMAX_TILING(SoftMaxFlashTilingFunc, uint32_t, uint32_t) ASC_SOFTMAX_TILING(SoftMaxGradTilingFunc, uint32_t, uint32_t)
ASC_SOFTMAX_TILING(SoftMaxFlashV2TilingFunc, uint32_t, uint32_t, uint32_t) ASC_UNREAD_TILING(TopKTilingFunc)
ASC_ROW_TILING(GetLayerNormNDTilingInfo, LayerNormTiling) ASC_ROW_TILING(GetLayerNormNDTillingInfo, LayerNormTiling)
ASC_ROW_TILING(GetLayerNormGradNDTilingInfo, LayerNormGradTiling)
ASC_ROW_TILING(GetLayerNormGradBetaNDTilingInfo, LayerNormGradBetaTiling)
ASC_TRANSPOSE_TILING(GetTransposeTilingInfo, uint32_t, uint32_t, uint32_t)
ASC_TRANSPOSE_TILING(GetConfusionTransposeTilingInfo, uint32_t, uint32_t, uint32_t)
ASC_TRANSPOSE_TILING(GetConfusionTransposeOnlyTilingInfo, uint32_t, uint32_t)

// A full sort really does work in its scratch tensor, with a record for each element.
template <class Platform>
    // clang-format on
    uint32_t GetSortTmpSize(const Platform&, uint32_t count, uint32_t) {
  return (count + 31) / 32 * 32 * 8;
}
template <class Shape, class Config>
void GetSortMaxMinTmpSize(const Shape& shape, ge::DataType, ge::DataType, bool, const Config&, uint32_t& largest,
                          uint32_t& smallest) {
  largest = smallest = GetSortTmpSize(0, shape.GetShapeSize(), 0);
}
template <class Tiling>
bool IsBasicBlockInSoftMax(const Tiling& t, uint32_t = 2) {
  return t.srcM % 8 == 0 && t.srcK % 64 == 0 && t.srcK < 2048;
}
template <class Shape>
void GetLayerNormNDTilingInfo(const Shape& shape, uint32_t, uint32_t, bool, bool, LayerNormSeparateTiling& t) {
  t.aLength = shape.GetDim(0), t.rLength = shape.GetDim(1);
}
template <class Shape>
bool GetRmsNormTilingInfo(const Shape& shape, const Shape& original, uint32_t, uint32_t, RmsNormTiling& t,
                          bool = false) {
  return ascendsim::fill_rows(t, shape, original.GetDim(2));
}
template <class Shape>
bool GetDeepNormTilingInfo(const Shape& shape, const Shape& original, uint32_t, uint32_t, bool, bool,
                           DeepNormTiling& t) {
  return ascendsim::fill_rows(t, shape, original.GetDim(2));
}
template <class Shape>
bool GetBatchNormNDTilingInfo(const Shape& shape, const Shape& original, uint32_t, uint32_t, bool, BatchNormTiling& t,
                              bool = false) {
  t.originalBLength = original.GetDim(0), t.meanVarSize = shape.GetDim(1) * shape.GetDim(2);
  return true;
}
template <class Shape>
void GetGroupNormNDTilingInfo(const Shape& shape, uint32_t, uint32_t, bool, uint32_t groups, GroupNormTiling& t) {
  t.n = shape.GetDim(0), t.c = shape.GetDim(1), t.hw = shape.GetDim(2) * shape.GetDim(3), t.g = groups;
}
template <class Shape>
void PadTilingFunc(const Shape& shape, const Shape& original, uint32_t, uint32_t, tiling::PadTiling& t) {
  t.srcHeight = shape.GetDim(0), t.srcWidth = shape.GetDim(1), t.srcOriWidth = original.GetDim(1);
}
template <class Shape>
void UnPadTilingFunc(const Shape& shape, uint32_t, uint32_t, tiling::UnPadTiling& t) {
  t.srcHeight = shape.GetDim(0), t.srcWidth = shape.GetDim(1);
}

}  // namespace AscendC
