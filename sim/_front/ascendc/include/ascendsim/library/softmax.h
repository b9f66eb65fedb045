// Softmax by rows. The tiling only steers the vendor's loops, so nothing here reads it.
#pragma once

#include "base.h"
#include "tilings.h"

namespace AscendC {

struct SoftMaxShapeInfo {
  uint32_t srcM = 0, srcK = 0, oriSrcM = 0, oriSrcK = 0;
};
enum class SoftmaxMode { SOFTMAX_NORMAL, SOFTMAX_OUTPUT_WITHOUT_BRC };
struct SoftmaxConfig {
  bool isCheckTiling = true;
  uint32_t oriSrcM = 0, oriSrcK = 0;
  SoftmaxMode mode = SoftmaxMode::SOFTMAX_NORMAL;
  constexpr SoftmaxConfig(bool checks = true, uint32_t m = 0, uint32_t k = 0,
                          SoftmaxMode mode = SoftmaxMode::SOFTMAX_NORMAL)
      : isCheckTiling(checks), oriSrcM(m), oriSrcK(k), mode(mode) {}
};
inline constexpr SoftmaxConfig SOFTMAX_DEFAULT_CFG;

}  // namespace AscendC

namespace ascendsim {

// An empty shape stands for the source's own.
struct SoftmaxRows : AscendC::SoftMaxShapeInfo {
  bool is_nz, is_packed;
  template <class T>
  SoftmaxRows(L<T> src, const SoftMaxShapeInfo& given, bool is_nz, const AscendC::SoftmaxConfig& config = {})
      : SoftMaxShapeInfo(given), is_nz(is_nz), is_packed(config.mode != AscendC::SoftmaxMode::SOFTMAX_NORMAL) {
    const AscendC::ShapeInfo own = src.GetShapeInfo();
    if (!(srcM && srcK) && own.shapeDim && own.originalShapeDim) {
      srcK = own.shape[own.shapeDim - 1], oriSrcK = own.originalShape[own.originalShapeDim - 1], srcM = oriSrcM = 1;
      for (int i = 0; i + 1 < own.shapeDim; ++i) srcM *= own.shape[i];
      for (int i = 0; i + 1 < own.originalShapeDim; ++i) oriSrcM *= own.originalShape[i];
    }
    if (config.oriSrcM && config.oriSrcK) {
      oriSrcM = config.oriSrcM, oriSrcK = config.oriSrcK;
      if (!srcK) srcM = oriSrcM, srcK = (oriSrcK * sizeof(T) + 31) / 32 * 32 / sizeof(T);
    }
    if (!oriSrcM && !oriSrcK) oriSrcM = srcM, oriSrcK = srcK;
  }
  ASC_FIELDS(srcM, srcK, oriSrcM, oriSrcK, is_nz, is_packed)
};

// What a flash softmax takes only when it updates.
template <class T, class U>
struct FlashUpdate {
  bool updates;
  L<T> factor;
  L<U> sum, max;
  const AscendC::LocalTensor<U>* own_max = nullptr;
  void ascendsim_put() const {
    if (updates) put(factor), put(sum), put(max);
    if (updates && own_max) put(*own_max);
  }
};

}  // namespace ascendsim

#define ASC_SOFTMAX_CONFIG const SoftmaxConfig& config = SOFTMAX_DEFAULT_CFG
#define ASC_SOFTMAX_OPTIONS ASC_REUSE, bool isBasicBlock = false, bool isDataFormatNZ = false, ASC_SOFTMAX_CONFIG
#define ASC_SOFTMAX_SHAPE const SoftMaxShapeInfo& shape = {}
#define ASC_SOFTMAX_END (const SoftMaxTiling&, ASC_SOFTMAX_SHAPE)
#define ASC_SOFTMAX_ROWS(...) ascendsim::SoftmaxRows(src, shape, __VA_ARGS__), dst, src
#define ASC_FLASH_TENSORS ASC_L<U> sum, ASC_L<U> max, ASC_L<T> src, ASC_L<E> factor, ASC_L<U> inSum, ASC_L<U> inMax
#define ASC_FLASH_UPDATE(...) \
  sum, max, ascendsim::FlashUpdate<E, U> { isUpdate, factor, inSum, inMax, __VA_ARGS__ }

namespace AscendC {

// clang-format off
ASC_LIBRARY(SoftMax, "", (class T, ASC_SOFTMAX_OPTIONS, class U), (ASC_L<T> dst, ASC_L<U> sum, ASC_L<U> max, ASC_L<T> src),
            ASC_SOFTMAX_END, ASC_SOFTMAX_ROWS(isDataFormatNZ, config), sum, max)
ASC_LIBRARY(SoftMax, "", (class T, ASC_REUSE, bool isBasicBlock = false, ASC_SOFTMAX_CONFIG), (ASC_L<T> dst, ASC_L<T> src),
            ASC_SOFTMAX_END, ASC_SOFTMAX_ROWS(false, config))
ASC_LIBRARY(SimpleSoftMax, "", (class T, ASC_SOFTMAX_OPTIONS, class U),
            (ASC_L<T> dst, ASC_L<U> sum, ASC_L<U> max, ASC_L<T> src), ASC_SOFTMAX_END,
            ASC_SOFTMAX_ROWS(isDataFormatNZ, config), sum, max)
ASC_LIBRARY(LogSoftMax, "", (class T, ASC_REUSE, bool isDataFormatNZ = false),
            (ASC_L<T> dst, ASC_L<T> sum, ASC_L<T> max, ASC_L<T> src), (const LogSoftMaxTiling&, ASC_SOFTMAX_SHAPE),
            ASC_SOFTMAX_ROWS(isDataFormatNZ), sum, max)
ASC_LIBRARY(SoftmaxFlashV2, "", (class T, bool isUpdate = false, ASC_SOFTMAX_OPTIONS, class U, class E),
            (ASC_L<T> dst, ASC_FLASH_TENSORS), ASC_SOFTMAX_END, ASC_SOFTMAX_ROWS(isDataFormatNZ, config),
            ASC_FLASH_UPDATE())
ASC_LIBRARY(SoftmaxFlashV2, "", (class T, bool isUpdate = false, ASC_SOFTMAX_OPTIONS, class U, class E),
            (ASC_L<T> dst, ASC_L<U> ownMax, ASC_FLASH_TENSORS), ASC_SOFTMAX_END,
            ASC_SOFTMAX_ROWS(isDataFormatNZ, config), ASC_FLASH_UPDATE(&ownMax))
ASC_LIBRARY(SoftmaxFlash, "", (class T, ASC_REUSE, bool isBasicBlock = false, class U, class E),
            (ASC_L<T> dst, ASC_FLASH_TENSORS), (const SoftMaxTiling&, bool isUpdate = false, ASC_SOFTMAX_SHAPE),
            ASC_SOFTMAX_ROWS(false), ASC_FLASH_UPDATE())
ASC_LIBRARY(SoftmaxGrad, "", (class T, ASC_REUSE, bool isDataFormatNZ = false), (ASC_L<T> dst, ASC_L<T> grad, ASC_L<T> src),
            (const SoftMaxTiling&, bool isFront = false, ASC_SOFTMAX_SHAPE), ASC_SOFTMAX_ROWS(isDataFormatNZ), grad, isFront)
ASC_LIBRARY(SoftmaxGradFront, "", (class T, bool isBasicBlock = false, bool isDataFormatNZ = false),
            (ASC_L<T> dst, ASC_L<T> grad, ASC_L<T> src), ASC_SOFTMAX_END, ASC_SOFTMAX_ROWS(isDataFormatNZ), grad, true)

// Fills each row whose maximum has the bits `from`, and says whether there was one.
template <class T, class U, bool isDataFormatNZ = false, uint8_t stepSizeMode = 0>
// clang-format on
bool AdjustSoftMaxRes(ASC_L<T> result, ASC_L<U> max, uint32_t from, ascendsim::Same<T> to,
                      const SoftMaxShapeInfo& shape, ASC_AT) {
  const uint32_t step = stepSizeMode ? stepSizeMode : 32 / sizeof(U), strip = isDataFormatNZ ? 16 : shape.srcK;
  bool found = false;
  for (uint32_t row = 0; row < shape.srcM && !ascendsim::block.on_cube; ++row) {
    if (ascendsim::bits_of(max.GetValue(row * step, at)) != from) continue;
    found = true;
    for (uint32_t col = 0; col < shape.srcK; col += strip)
      Duplicate(result[col * shape.srcM + row * strip], to, strip, at);
  }
  return found;
}

template <class = void>
constexpr SoftMaxTiling SoftMaxFlashV2TilingFunc(const SoftMaxShapeInfo& shape, uint32_t, uint32_t, uint32_t,
                                                 bool = false, bool = false, bool = false, bool = false) {
  return {shape.srcM, shape.srcK, shape.srcM * shape.srcK};
}

}  // namespace AscendC
