// The ways out of L0C. Each of the three parameter structs becomes a `Store`.
#pragma once

#include "tensors.h"

ASC_UNSCOPED_ENUM(QuantMode_t, NoQuant, F322F16, F322BF16, DEQF16, VDEQF16, QF322B8_PRE, VQF322B8_PRE, REQ8, VREQ8,
                  QF322FP8_PRE, VQF322FP8_PRE, QF322HIF8_PRE, VQF322HIF8_PRE, QF322HIF8_PRE_HYBRID,
                  VQF322HIF8_PRE_HYBRID, QS322BF16_PRE, VQS322BF16_PRE, QF322F16_PRE, VQF322F16_PRE, QF322BF16_PRE,
                  VQF322BF16_PRE, QF322F32_PRE, VQF322F32_PRE)

namespace AscendC {

ASC_ENUM(CO2Layout, NZ, ROW_MAJOR, COLUMN_MAJOR)
struct FixpipeConfig {
  CO2Layout format;
  bool isToUB = false;
};
inline constexpr FixpipeConfig CFG_NZ{CO2Layout::NZ}, CFG_ROW_MAJOR{CO2Layout::ROW_MAJOR},
    CFG_COLUMN_MAJOR{CO2Layout::COLUMN_MAJOR};

}  // namespace AscendC

namespace ascendsim {

// The unit of the step from one matrix in L0C to the next.
constexpr int MATRIX_STEP_BYTES = __NPU_ARCH__ == 2201 ? 1024 : 64;

struct Store {
  uint16_t nSize, mSize, srcStride;
  uint32_t dstStride;
  QuantMode_t quantPre;
  uint64_t deqScalar;
  bool relu;
  uint8_t unitFlag;
  bool channelSplit;
  AscendC::CO2Layout format;
  bool nzInBlocks = true;  // or else an NZ target's stride counts elements
  uint16_t matrices = 1;
  uint32_t srcStepBytes = 0, dstStep = 0;
  uint16_t srcRowStep = 1;
  uint8_t dualDstCtl = 0;
  bool subBlockId = false;
  ASC_FIELDS(nSize, mSize, srcStride, dstStride, quantPre, deqScalar, relu, unitFlag, channelSplit, format, nzInBlocks,
             matrices, srcStepBytes, dstStep, srcRowStep, dualDstCtl, subBlockId)
};

}  // namespace ascendsim

namespace AscendC {

struct FixpipeParamsV220 {
  uint16_t nSize = 0, mSize = 0, srcStride = 0;
  uint32_t dstStride = 0;
  bool reluEn = false;
  QuantMode_t quantPre = NoQuant;
  uint64_t deqScalar = 0;
  uint16_t ndNum = 1, srcNdStride = 0, dstNdStride = 0;
  uint8_t unitFlag = 0;
  bool isChannelSplit = false;
  constexpr FixpipeParamsV220() = default;
  constexpr FixpipeParamsV220(uint16_t n, uint16_t m, uint16_t srcStride, uint32_t dstStride, bool relu,
                              QuantMode_t mode = NoQuant, int64_t deqScalar = 0, uint16_t count = 1,
                              uint16_t srcNdStride = 0, uint16_t dstNdStride = 0, uint8_t unitFlag = 0,
                              bool split = false)
      : nSize(n),
        mSize(m),
        srcStride(srcStride),
        dstStride(dstStride),
        reluEn(relu),
        quantPre(mode),
        deqScalar(deqScalar),
        ndNum(count),
        srcNdStride(srcNdStride),
        dstNdStride(dstNdStride),
        unitFlag(unitFlag),
        isChannelSplit(split) {}

  ascendsim::Store ascendsim_store(CO2Layout format) const {
    ascendsim::Store store{nSize,     mSize,  srcStride, dstStride,      quantPre,
                           deqScalar, reluEn, unitFlag,  isChannelSplit, format};
    store.matrices = ndNum, store.srcStepBytes = srcNdStride * ascendsim::MATRIX_STEP_BYTES,
    store.dstStep = dstNdStride;
    return store;
  }
};

struct Nz2NdParams {
  uint16_t ndNum = 1, srcNdStride = 0;
  uint32_t dstNdStride = 0;
  constexpr Nz2NdParams() = default;
  constexpr Nz2NdParams(uint16_t count, uint16_t srcStride, uint32_t dstStride)
      : ndNum(count), srcNdStride(srcStride), dstNdStride(dstStride) {}
};

struct Nz2DnParams {
  uint16_t dnNum = 1, srcNzMatrixStride = 0;
  uint32_t dstDnMatrixStride = 0;
  uint16_t srcNzC0Stride = 0;
  constexpr Nz2DnParams() = default;
  constexpr Nz2DnParams(uint16_t count, uint16_t srcStride, uint32_t dstStride, uint16_t rowStride)
      : dnNum(count), srcNzMatrixStride(srcStride), dstDnMatrixStride(dstStride), srcNzC0Stride(rowStride) {}
};

#if __NPU_ARCH__ == 3510
template <CO2Layout format = CO2Layout::ROW_MAJOR>
struct FixpipeParamsArch3510 {
  uint16_t nSize = 0, mSize = 0, srcStride = 0;
  uint32_t dstStride = 0;
  QuantMode_t quantPre = NoQuant;
  uint64_t deqScalar = 0;
  bool reluEn = false;
  uint8_t unitFlag = 0, dualDstCtl = 0;
  bool subBlockId = false, isChannelSplit = false;
  std::conditional_t<format == CO2Layout::NZ, uint8_t,
                     std::conditional_t<format == CO2Layout::ROW_MAJOR, Nz2NdParams, Nz2DnParams>>
      params{};
  constexpr FixpipeParamsArch3510() = default;
  constexpr FixpipeParamsArch3510(uint16_t n, uint16_t m, uint16_t srcStride, uint32_t dstStride)
      : nSize(n), mSize(m), srcStride(srcStride), dstStride(dstStride) {}

  ascendsim::Store ascendsim_store(CO2Layout) const {
    ascendsim::Store store{nSize,  mSize,    srcStride,      dstStride, quantPre, deqScalar,
                           reluEn, unitFlag, isChannelSplit, format,    false};
    store.dualDstCtl = dualDstCtl, store.subBlockId = subBlockId;
    if constexpr (format == CO2Layout::ROW_MAJOR) {
      store.matrices = params.ndNum, store.srcStepBytes = params.srcNdStride, store.dstStep = params.dstNdStride;
    } else if constexpr (format == CO2Layout::COLUMN_MAJOR) {
      store.matrices = params.dnNum, store.srcStepBytes = params.srcNzMatrixStride;
      store.dstStep = params.dstDnMatrixStride, store.srcRowStep = params.srcNzC0Stride;
    }
    store.srcStepBytes *= ascendsim::MATRIX_STEP_BYTES;
    return store;
  }
};
template <CO2Layout format = CO2Layout::ROW_MAJOR>
using FixpipeParamsC310 = FixpipeParamsArch3510<format>;
#endif

#define ASC_FIXPIPE(Dst, Params)                                                                                 \
  template <class T, class U, const FixpipeConfig& config = CFG_ROW_MAJOR>                                       \
  void Fixpipe(const Dst<T>& dst, const LocalTensor<U>& src, const Params& params, ASC_AT) {                     \
    ascendsim::record("Fixpipe", at, dst, src, params.ascendsim_store(config.format));                           \
  }                                                                                                              \
  template <class T, class U, const FixpipeConfig& config = CFG_ROW_MAJOR, class S = uint64_t>                   \
  void Fixpipe(const Dst<T>& dst, const LocalTensor<U>& src, const LocalTensor<S>& scales, const Params& params, \
               ASC_AT) {                                                                                         \
    ascendsim::record("Fixpipe", at, dst, src, params.ascendsim_store(config.format), scales);                   \
  }
ASC_FIXPIPE(GlobalTensor, FixpipeParamsV220)
ASC_FIXPIPE(LocalTensor, FixpipeParamsV220)
#if __NPU_ARCH__ == 3510
ASC_FIXPIPE(GlobalTensor, FixpipeParamsArch3510<config.format>)
ASC_FIXPIPE(LocalTensor, FixpipeParamsArch3510<config.format>)
#endif

struct DataCopyCO12DstParams {
  uint16_t nSize = 0, mSize = 0;
  uint32_t dstStride = 0;
  uint16_t srcStride = 0;
  QuantMode_t quantPre = NoQuant;
  uint8_t reluPre = 0, unitFlag = 0, sid = 0;
  bool channelSplit = false, nz2ndEn = false;
  constexpr DataCopyCO12DstParams() = default;
  constexpr DataCopyCO12DstParams(uint16_t n, uint16_t m, uint32_t dstStride, uint16_t srcStride, QuantMode_t mode,
                                  uint8_t relu, bool split, bool toRows)
      : nSize(n),
        mSize(m),
        dstStride(dstStride),
        srcStride(srcStride),
        quantPre(mode),
        reluPre(relu),
        channelSplit(split),
        nz2ndEn(toRows) {}

  void ascendsim_put() const {
    const CO2Layout format = nz2ndEn ? CO2Layout::ROW_MAJOR : CO2Layout::NZ;
    ascendsim::put(ascendsim::Store{nSize, mSize, srcStride, dstStride, quantPre, 0, reluPre != 0, unitFlag,
                                    channelSplit, format});
  }
};

// `Params` is deduced, so that a list in braces goes to the plain DataCopy.
template <class T, class U, template <class> class Dst, class Params,
          std::enable_if_t<std::is_same_v<Params, DataCopyCO12DstParams>, int> = 0>
void DataCopy(const Dst<T>& dst, ascendsim::L<U> src, const Params& params, ASC_AT) {
  ascendsim::record("DataCopy/from L0C", at, dst, src, params);
}

inline void SetFixpipeNz2ndFlag(uint16_t ndNum, uint16_t srcNdStride, uint32_t dstNdStride, ASC_AT) {
  ascendsim::record("SetFixpipeNz2ndFlag", at, ndNum, srcNdStride * ascendsim::MATRIX_STEP_BYTES, dstNdStride);
}
inline void SetFixpipePreQuantFlag(uint64_t word, ASC_AT) { ascendsim::record("SetFixpipePreQuantFlag", at, word); }
template <class T, bool setRelu = false>
void SetFixPipeConfig(ascendsim::L<T> scales, bool isUnitFlag = false, ASC_AT) {
  ascendsim::record("SetFixPipeConfig", at, scales, isUnitFlag);
}
template <class T>
void SetFixPipeConfig(ascendsim::L<T>, ascendsim::L<T> scales, bool isUnitFlag = false, ASC_AT) {
  SetFixPipeConfig(scales, isUnitFlag, at);
}

}  // namespace AscendC
