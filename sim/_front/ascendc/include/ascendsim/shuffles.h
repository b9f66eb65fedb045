// Vector calls that move elements: copy, broadcast, gather, scatter and transpose.
#pragma once

#include "vector.h"

namespace AscendC {

struct CopyRepeatParams {
  uint16_t dstStride = 0, srcStride = 0, dstRepeatSize = 8, srcRepeatSize = 8;
  constexpr CopyRepeatParams() = default;
  constexpr CopyRepeatParams(uint16_t dstStride, uint16_t srcStride, uint16_t dstRepeatSize, uint16_t srcRepeatSize)
      : dstStride(dstStride), srcStride(srcStride), dstRepeatSize(dstRepeatSize), srcRepeatSize(srcRepeatSize) {}
};
struct BrcbRepeatParams {
  uint16_t dstBlkStride = 1, dstRepStride = 8;
  constexpr BrcbRepeatParams() = default;
  constexpr BrcbRepeatParams(uint16_t dstBlkStride, uint16_t dstRepStride)
      : dstBlkStride(dstBlkStride), dstRepStride(dstRepStride) {}
};
struct GatherRepeatParams {
  uint8_t dstBlkStride = 1, dstRepStride = 8;
  constexpr GatherRepeatParams() = default;
  constexpr GatherRepeatParams(uint8_t dstBlkStride, uint8_t dstRepStride)
      : dstBlkStride(dstBlkStride), dstRepStride(dstRepStride) {}
};
struct GatherMaskParams {
  uint8_t src0BlockStride = 1;
  uint16_t repeatTimes = 0, src0RepeatStride = 8;
  uint8_t src1RepeatStride = 8;
  constexpr GatherMaskParams() = default;
  constexpr GatherMaskParams(uint8_t src0BlockStride, uint16_t repeatTimes, uint16_t src0RepeatStride,
                             uint8_t src1RepeatStride)
      : src0BlockStride(src0BlockStride),
        repeatTimes(repeatTimes),
        src0RepeatStride(src0RepeatStride),
        src1RepeatStride(src1RepeatStride) {}
  ASC_FIELDS(src0BlockStride, repeatTimes, src0RepeatStride, src1RepeatStride)
};
struct TransDataTo5HDParams {
  bool dstHighHalf = false, srcHighHalf = false;
  uint8_t repeatTimes = 1;
  uint16_t dstRepStride = 0, srcRepStride = 0;
  constexpr TransDataTo5HDParams() = default;
  constexpr TransDataTo5HDParams(bool dstHighHalf, bool srcHighHalf, uint8_t repeatTimes, uint16_t dstRepStride,
                                 uint16_t srcRepStride)
      : dstHighHalf(dstHighHalf),
        srcHighHalf(srcHighHalf),
        repeatTimes(repeatTimes),
        dstRepStride(dstRepStride),
        srcRepStride(srcRepStride) {}
  ASC_FIELDS(dstHighHalf, srcHighHalf, repeatTimes, dstRepStride, srcRepStride)
};
ASC_ENUM(TransposeType, TRANSPOSE_TYPE_NONE, TRANSPOSE_NZ2ND_0213, TRANSPOSE_NZ2NZ_0213, TRANSPOSE_NZ2NZ_012_WITH_N,
         TRANSPOSE_NZ2ND_012_WITH_N, TRANSPOSE_NZ2ND_012_WITHOUT_N, TRANSPOSE_NZ2NZ_012_WITHOUT_N, TRANSPOSE_ND2ND_ONLY,
         TRANSPOSE_ND_UB_GM, TRANSPOSE_GRAD_ND_UB_GM, TRANSPOSE_ND2ND_B16, TRANSPOSE_NCHW2NHWC, TRANSPOSE_NHWC2NCHW,
         TRANSPOSE_ND2ND_021, TRANSPOSE_ND2ND_102, TRANSPOSE_ND2ND_210, TRANSPOSE_ND2NZ_WITH_INTLV)
struct TransposeParamsExt {
  uint16_t nSize = 0, cSize = 0, hSize = 0, wSize = 0;
  TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16;
  constexpr TransposeParamsExt() = default;
  constexpr TransposeParamsExt(uint16_t nSize, uint16_t cSize, uint16_t hSize, uint16_t wSize,
                               TransposeType transposeType)
      : nSize(nSize), cSize(cSize), hSize(hSize), wSize(wSize), transposeType(transposeType) {}
  ASC_FIELDS(nSize, cSize, hSize, wSize, transposeType)
};
constexpr int32_t NCHW_CONV_ADDR_LIST_SIZE = 16;

template <class T, bool isSetMask = true>
void Copy(ASC_L<T> dst, ASC_L<T> src, ascendsim::Mask mask, uint8_t repeatTime, const CopyRepeatParams& p, ASC_AT) {
  const ascendsim::Repeats repeats(isSetMask, mask, repeatTime, p.dstStride, p.dstRepeatSize, p.srcStride,
                                   p.srcRepeatSize);
  ascendsim::record("Copy", at, repeats, dst, src);
}
template <class T, bool isSetMask = true>
void Copy(ASC_L<T> dst, ASC_L<T> src, uint32_t count, ASC_AT) {
  ascendsim::record("Copy", at, count, dst, src);
}

template <class T>
void CreateVecIndex(ASC_L<T> dst, ascendsim::Same<T> first, uint32_t count, ASC_AT) {
  ascendsim::record("CreateVecIndex", at, count, dst, ascendsim::Scalar(first));
}
template <class T>
void CreateVecIndex(ASC_L<T> dst, ascendsim::Same<T> first, ascendsim::Mask mask, uint8_t repeatTime,
                    uint16_t blockStride, uint8_t repeatStride, ASC_AT) {
  const ascendsim::Repeats repeats(true, mask, repeatTime, blockStride, repeatStride);
  ascendsim::record("CreateVecIndex", at, repeats, dst, ascendsim::Scalar(first));
}

template <class T>
void Brcb(ASC_L<T> dst, ASC_L<T> src, uint8_t repeatTime, const BrcbRepeatParams& params, ASC_AT) {
  ascendsim::record("Brcb", at, dst, src, repeatTime, params.dstBlkStride, params.dstRepStride);
}

#define ASC_INDEXED(Name, Stride)                                                                         \
  template <class T>                                                                                      \
  void Name(ASC_L<T> dst, ASC_L<T> src, ASC_L<uint32_t> offsets, uint32_t base, uint32_t count, ASC_AT) { \
    ascendsim::record(#Name, at, count, dst, src, offsets, ascendsim::Scalar(base));                      \
  }                                                                                                       \
  template <class T>                                                                                      \
  void Name(ASC_L<T> dst, ASC_L<T> src, ASC_L<uint32_t> offsets, uint32_t base, ascendsim::Mask mask,     \
            uint8_t repeatTime, Stride stride, ASC_AT) {                                                  \
    const ascendsim::Repeats repeats(true, mask, repeatTime, 1, stride);                                  \
    ascendsim::record(#Name, at, repeats, dst, src, offsets, ascendsim::Scalar(base));                    \
  }
ASC_INDEXED(Gather, uint16_t)
ASC_INDEXED(Scatter, uint8_t)

template <class T>
void Gatherb(ASC_L<T> dst, ASC_L<T> src, ASC_L<uint32_t> offsets, uint8_t repeatTime, const GatherRepeatParams& params,
             ASC_AT) {
  ascendsim::record("Gatherb", at, dst, src, offsets, repeatTime, params.dstBlkStride, params.dstRepStride);
}

template <class T, class U>
void GatherMask(ASC_L<T> dst, ASC_L<T> src, ASC_L<U> pattern, bool reduceMode, uint32_t mask,
                const GatherMaskParams& params, uint64_t& kept, ASC_AT) {
  kept = ascendsim::read<uint64_t>("GatherMask", at, dst, src, pattern, reduceMode ? mask : 256 / sizeof(T), params);
}
// What a fixed pattern keeps needs no values.
template <class T>
void GatherMask(ASC_L<T> dst, ASC_L<T> src, uint8_t pattern, bool reduceMode, uint32_t mask,
                const GatherMaskParams& params, uint64_t& kept, ASC_AT) {
  if (pattern < 1 || pattern > 7) ascendsim::fail("operand", at, "GatherMask: the pattern is %d, not 1 to 7", pattern);
  const uint64_t length = reduceMode ? mask : 256 / sizeof(T), step = pattern < 3 ? 2 : pattern < 7 ? 4 : 1;
  const uint64_t chosen[] = {(pattern + 1u) % step, step};
  ascendsim::record("GatherMask", at, dst, src, chosen, length, params);
  kept = params.repeatTimes * ((length + step - 1 - chosen[0]) / step);
}

template <class T>
void Transpose(ASC_L<T> dst, ASC_L<T> src, ASC_AT) {
  ascendsim::record("Transpose", at, dst, src, TransposeParamsExt());
}
template <class T>
void Transpose(ASC_L<T> dst, ASC_L<T> src, ASC_L<uint8_t>, const TransposeParamsExt& params, ASC_AT) {
  ascendsim::record("Transpose", at, dst, src, params);
}

template <class T>
void TransDataTo5HD(const LocalTensor<T> (&dst)[16], const LocalTensor<T> (&src)[16],
                    const TransDataTo5HDParams& params, ASC_AT) {
  ascendsim::record("TransDataTo5HD", at, dst, src, params);
}
template <class T>
void TransDataTo5HD(const uint64_t dst[16], const uint64_t src[16], const TransDataTo5HDParams& params, ASC_AT) {
  LocalTensor<T> to[16], from[16];
  for (int i = 0; i < 16; ++i)
    to[i].local = ascendsim::local_at(dst[i], at), from[i].local = ascendsim::local_at(src[i], at);
  TransDataTo5HD<T>(to, from, params, at);
}
template <class T>
void TransDataTo5HD(ASC_L<uint64_t> dst, ASC_L<uint64_t> src, const TransDataTo5HDParams& params, ASC_AT) {
  uint64_t to[16], from[16];
  for (int i = 0; i < 16; ++i) to[i] = dst.GetValue(i, at), from[i] = src.GetValue(i, at);
  TransDataTo5HD<T>(to, from, params, at);
}

template <class T>
void Interleave(ASC_L<T> dst0, ASC_L<T> dst1, ASC_L<T> src0, ASC_L<T> src1, int32_t count, ASC_AT) {
  ascendsim::record("Interleave", at, count, dst0, dst1, src0, src1);
}
template <class T>
void DeInterleave(ASC_L<T> dst0, ASC_L<T> dst1, ASC_L<T> src0, ASC_L<T> src1, int32_t count, ASC_AT) {
  ascendsim::record("DeInterleave", at, count, dst0, dst1, src0, src1);
}
template <class T>
void DeInterleave(ASC_L<T> dst0, ASC_L<T> dst1, ASC_L<T> src, int32_t count, ASC_AT) {
  ascendsim::record("DeInterleave", at, count, dst0, dst1, src);
}

}  // namespace AscendC
