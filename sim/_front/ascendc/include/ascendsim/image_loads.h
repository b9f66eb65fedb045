// The 3D load, and the registers that describe its image.
#pragma once

#include "tensors.h"

namespace AscendC {

constexpr int32_t PAD_SIZE = 4;

template <class T>
struct LoadData3DParamsV2 {
  uint8_t padList[PAD_SIZE] = {};
  uint16_t l1H = 0, l1W = 0, channelSize = 0, kExtension = 0, mExtension = 0, kStartPt = 0, mStartPt = 0;
  uint8_t strideW = 1, strideH = 1, filterW = 1, filterH = 1, dilationFilterW = 1, dilationFilterH = 1;
  bool enTranspose = false, enSmallK = false;
  T padValue = 0;
  bool filterSizeW = false, filterSizeH = false, fMatrixCtrl = false;

  constexpr LoadData3DParamsV2() = default;
  constexpr LoadData3DParamsV2(const uint8_t pads[PAD_SIZE], uint16_t h, uint16_t w, uint16_t channels,
                               uint16_t kExtension, uint16_t mExtension, uint16_t kStart, uint16_t mStart,
                               uint8_t strideW, uint8_t strideH, uint8_t filterW, uint8_t filterH, uint8_t dilationW,
                               uint8_t dilationH, bool transpose, bool smallK, T padValue, bool wide = false,
                               bool tall = false, bool right = false)
      : padList{pads[0], pads[1], pads[2], pads[3]},
        l1H(h),
        l1W(w),
        channelSize(channels),
        kExtension(kExtension),
        mExtension(mExtension),
        kStartPt(kStart),
        mStartPt(mStart),
        strideW(strideW),
        strideH(strideH),
        filterW(filterW),
        filterH(filterH),
        dilationFilterW(dilationW),
        dilationFilterH(dilationH),
        enTranspose(transpose),
        enSmallK(smallK),
        padValue(padValue),
        filterSizeW(wide),
        filterSizeH(tall),
        fMatrixCtrl(right) {}
  ASC_FIELDS(channelSize, kExtension, mExtension, kStartPt, mStartPt, strideW, strideH, filterW, filterH,
             dilationFilterW, dilationFilterH, enTranspose, filterSizeW, filterSizeH, fMatrixCtrl)
};

// The same with its sizes packed into two words.
struct LoadData3DParamsV2Pro {
  uint16_t channelSize = 0;
  bool enTranspose = false, enSmallK = false, filterSizeW = false, filterSizeH = false, fMatrixCtrl = false;
  uint64_t extConfig = 0, filterConfig = 0x10101010101;
  constexpr LoadData3DParamsV2Pro() = default;
  constexpr LoadData3DParamsV2Pro(uint16_t channels, bool transpose, bool smallK, bool wide, bool tall, bool right,
                                  uint64_t extents, uint64_t filter)
      : channelSize(channels),
        enTranspose(transpose),
        enSmallK(smallK),
        filterSizeW(wide),
        filterSizeH(tall),
        fMatrixCtrl(right),
        extConfig(extents),
        filterConfig(filter) {}
};

struct LoadDataRepeatParam {
  uint16_t repeatStride = 0;
  uint8_t repeatTime = 1, repeatMode = 0;
  uint16_t dstStride = 0;
  constexpr LoadDataRepeatParam() = default;
  constexpr LoadDataRepeatParam(uint16_t stride, uint8_t times, uint8_t mode, uint16_t dstStride = 0)
      : repeatStride(stride), repeatTime(times), repeatMode(mode), dstStride(dstStride) {}
  ASC_FIELDS(repeatStride, repeatTime, repeatMode, dstStride)
};
using LoadDataRepeatParamWithStride = LoadDataRepeatParam;

struct IsResetLoad3dConfig {
  bool isSetFMatrix = true, isSetPadding = true;
};
inline constexpr IsResetLoad3dConfig IS_RESER_LOAD3D_DEFAULT_CONFIG;
enum class FmatrixMode : uint8_t { FMATRIX_LEFT, FMATRIX_RIGHT };

inline void SetFmatrix(uint16_t l1H, uint16_t l1W, const uint8_t padList[PAD_SIZE], FmatrixMode mode, ASC_AT) {
  ascendsim::record("SetFmatrix", at, l1H, l1W, ascendsim::List(padList, PAD_SIZE), mode);
}
template <class T>
void SetLoadDataPaddingValue(T value, ASC_AT) {
  ascendsim::record("SetLoadDataPaddingValue", at, ascendsim::bits_of(value));
}
inline void SetLoadDataRepeat(const LoadDataRepeatParam& params, ASC_AT) {
  ascendsim::record("SetLoadDataRepeat", at, params);
}
inline void SetLoadDataRepeatWithStride(const LoadDataRepeatParam& params, ASC_AT) { SetLoadDataRepeat(params, at); }
inline void SetLoadDataBoundary(uint32_t bytes, ASC_AT) { ascendsim::record("SetLoadDataBoundary", at, bytes); }

template <class T, const IsResetLoad3dConfig& config = IS_RESER_LOAD3D_DEFAULT_CONFIG, class U = T>
void LoadData(ascendsim::L<T> dst, ascendsim::L<T> src, const LoadData3DParamsV2<U>& params, ASC_AT) {
  if (config.isSetFMatrix) SetFmatrix(params.l1H, params.l1W, params.padList, FmatrixMode(params.fMatrixCtrl), at);
  if (config.isSetPadding) SetLoadDataPaddingValue(params.padValue, at);
  ascendsim::record("LoadData/3d", at, dst, src, params);
}
template <class T, const IsResetLoad3dConfig& config = IS_RESER_LOAD3D_DEFAULT_CONFIG, class U = T>
void LoadDataWithStride(ascendsim::L<T> dst, ascendsim::L<T> src, const LoadData3DParamsV2<U>& params, ASC_AT) {
  LoadData<T, config>(dst, src, params, at);
}
// `Params` is deduced, so that a list in braces goes to another overload.
template <class T, class Params, std::enable_if_t<std::is_same_v<Params, LoadData3DParamsV2Pro>, int> = 0>
void LoadData(ascendsim::L<T> dst, ascendsim::L<T> src, const Params& p, ASC_AT) {
  const uint8_t unused[PAD_SIZE] = {};
  const uint64_t e = p.extConfig, f = p.filterConfig;
  const LoadData3DParamsV2<T> params(unused, 0, 0, p.channelSize, e, e >> 16, e >> 32, e >> 48, f, f >> 8, f >> 16,
                                     f >> 24, f >> 32, f >> 40, p.enTranspose, p.enSmallK, 0, p.filterSizeW,
                                     p.filterSizeH, p.fMatrixCtrl);
  ascendsim::record("LoadData/3d", at, dst, src, params);
}

}  // namespace AscendC
