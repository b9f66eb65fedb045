// Element-wise vector calls. A record holds the count or the `Repeats`, the destination, and then the sources.
#pragma once

#include "masks.h"

namespace AscendC {

ASC_ENUM(RoundMode, CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD, CAST_HYBRID, UNKNOWN)

struct BinaryDefaultType {};
struct BinaryConfig {
  int8_t scalarTensorIndex = 1;
};
inline constexpr BinaryConfig DEFAULT_BINARY_CONFIG;

}  // namespace AscendC

namespace ascendsim {

// The first element of a tensor, as a scalar operand.
struct Stored {
  Local local;
  const char* type;
  void ascendsim_put() const { open_group("element"), put_local(local, type), close_group(); }
};

template <class T>
constexpr bool is_local = false;
template <class T>
constexpr bool is_local<AscendC::LocalTensor<T>> = true;

// One of two sources, of which either may be the scalar. `stored` says that it is this one if both are tensors.
template <class Other, bool stored, class S>
auto source(const S& value) {
  if constexpr (!is_local<S>) {
    return Scalar(static_cast<typename Other::PrimType>(value));
  } else if constexpr (stored && is_local<Other>) {
    return Stored{value.local, Element<typename S::PrimType>::name};
  } else {
    return value;
  }
}

}  // namespace ascendsim

#define ASC_L ascendsim::L
#define ASC_MASKED(Kind) ascendsim::Mask mask, uint8_t repeatTime, const Kind##RepeatParams &params
#define ASC_REPEATS ascendsim::Repeats(isSetMask, mask, repeatTime, params)
#define ASC_OPEN(...) __VA_ARGS__
#define ASC_EITHER_SCALAR \
  ascendsim::source<V, config.scalarTensorIndex == 0>(src0), ascendsim::source<S, config.scalarTensorIndex != 0>(src1)

// The count form and the masked ones. `types` and `last` are template parameters, around `isSetMask`.
#define ASC_FORMS(Name, Kind, types, last, parameters, ...)      \
  template <ASC_OPEN types ASC_OPEN last>                        \
  void Name(ASC_OPEN parameters, const int32_t& count, ASC_AT) { \
    ascendsim::record(#Name, at, count, __VA_ARGS__);            \
  }                                                              \
  template <ASC_OPEN types, bool isSetMask = true ASC_OPEN last> \
  void Name(ASC_OPEN parameters, ASC_MASKED(Kind), ASC_AT) {     \
    ascendsim::record(#Name, at, ASC_REPEATS, __VA_ARGS__);      \
  }
#define ASC_UNARY(Name) ASC_FORMS(Name, Unary, (class T), (), (ASC_L<T> dst, ASC_L<T> src), dst, src)
#define ASC_BINARY(Name) \
  ASC_FORMS(Name, Binary, (class T), (), (ASC_L<T> dst, ASC_L<T> src0, ASC_L<T> src1), dst, src0, src1)
#define ASC_MIXED(Name) \
  ASC_FORMS(Name, Binary, (class T, class U = T), (), (ASC_L<T> dst, ASC_L<U> src0, ASC_L<U> src1), dst, src0, src1)

#define ASC_ALGO(Name, NAME, ...)                                                                   \
  ASC_ENUM(Name##Algo, INTRINSIC, ##__VA_ARGS__, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE) \
  struct Name##Config {                                                                             \
    Name##Algo algo = Name##Algo::INTRINSIC;                                                        \
  };                                                                                                \
  inline constexpr Name##Config DEFAULT_##NAME##_CONFIG;
#define ASC_UNARY_ALGO(Name, NAME, ...)                                                       \
  ASC_ALGO(Name, NAME, ##__VA_ARGS__)                                                         \
  ASC_FORMS(Name, Unary, (class T), (, const Name##Config& config = DEFAULT_##NAME##_CONFIG), \
            (ASC_L<T> dst, ASC_L<T> src), dst, src, config.algo)

#define ASC_SCALAR_TEMPLATE                                                                                         \
  template <class T = BinaryDefaultType, bool isSetMask = true, const BinaryConfig& config = DEFAULT_BINARY_CONFIG, \
            class U, class S, class V>
#define ASC_WITH_SCALAR(Name)                                                                                       \
  ASC_SCALAR_TEMPLATE void Name(ASC_L<U> dst, const S& src0, const V& src1, const int32_t& count, ASC_AT) {         \
    ascendsim::record(#Name, at, ascendsim::counted<isSetMask>(count), dst, ASC_EITHER_SCALAR);                     \
  }                                                                                                                 \
  ASC_SCALAR_TEMPLATE void Name(ASC_L<U> dst, const S& src0, const V& src1, ASC_MASKED(Unary), ASC_AT) {            \
    ascendsim::record(#Name, at, ASC_REPEATS, dst, ASC_EITHER_SCALAR);                                              \
  }                                                                                                                 \
  ASC_FORMS(Name, Unary, (class T, class U), (), (ASC_L<T> dst, ASC_L<T> src, ascendsim::Same<U> scalar), dst, src, \
            ascendsim::Scalar(scalar))
#define ASC_SHIFT(Name)                                                                                    \
  template <class T, bool isSetMask = true>                                                                \
  void Name(ASC_L<T> dst, ASC_L<T> src, int64_t bits, const int32_t& count, ASC_AT) {                      \
    ascendsim::record(#Name, at, ascendsim::counted<isSetMask>(count), dst, src, ascendsim::Scalar(bits)); \
  }                                                                                                        \
  template <class T, bool isSetMask = true>                                                                \
  void Name(ASC_L<T> dst, ASC_L<T> src, int64_t bits, ASC_MASKED(Unary), bool rounds = false, ASC_AT) {    \
    ascendsim::record(#Name, at, ASC_REPEATS, dst, src, ascendsim::Scalar(bits), rounds);                  \
  }                                                                                                        \
  template <class T, class U>                                                                              \
  void Name(ASC_L<T> dst, ASC_L<T> src, ASC_L<U> bits, const int32_t& count, ASC_AT) {                     \
    static_assert(sizeof(T) == sizeof(U), "the amounts must be as wide as the data");                      \
    ascendsim::record(#Name, at, count, dst, src, bits);                                                   \
  }

namespace AscendC {

// clang-format off
ASC_BINARY(Add) ASC_BINARY(Sub) ASC_BINARY(Mul) ASC_BINARY(Max) ASC_BINARY(Min) ASC_BINARY(And) ASC_BINARY(Or)
ASC_BINARY(AddRelu) ASC_BINARY(SubRelu) ASC_BINARY(FusedMulAdd) ASC_BINARY(FusedMulAddRelu) ASC_BINARY(MulAddRelu)
ASC_BINARY(Prelu) ASC_BINARY(AbsSub) ASC_BINARY(FusedAbsSub)
ASC_MIXED(MulAddDst) ASC_MIXED(ExpSub) ASC_MIXED(FusedExpSub)
ASC_MIXED(AddReluCast) ASC_MIXED(SubReluCast) ASC_MIXED(MulCast) ASC_MIXED(AddDeqRelu)
ASC_UNARY(Abs) ASC_UNARY(Relu) ASC_UNARY(Not) ASC_UNARY(Neg)
ASC_UNARY_ALGO(Exp, EXP) ASC_UNARY_ALGO(Ln, LN) ASC_UNARY_ALGO(Reciprocal, RECIPROCAL)
ASC_UNARY_ALGO(Sqrt, SQRT, FAST_INVERSE, PRECISION_0ULP_FTZ_FALSE)
ASC_UNARY_ALGO(Rsqrt, RSQRT, FAST_INVERSE, PRECISION_0ULP_FTZ_FALSE)
ASC_ALGO(Div, DIV, DIFF_COMPENSATION, PRECISION_0ULP_FTZ_TRUE, PRECISION_0ULP_FTZ_FALSE)
ASC_FORMS(Div, Binary, (class T), (, const DivConfig& config = DEFAULT_DIV_CONFIG),
          (ASC_L<T> dst, ASC_L<T> src0, ASC_L<T> src1), dst, src0, src1, config.algo)
ASC_WITH_SCALAR(Adds) ASC_WITH_SCALAR(Subs) ASC_WITH_SCALAR(Muls) ASC_WITH_SCALAR(Divs) ASC_WITH_SCALAR(Maxs)
ASC_WITH_SCALAR(Mins) ASC_WITH_SCALAR(Ands) ASC_WITH_SCALAR(Ors) ASC_WITH_SCALAR(LeakyRelu)
ASC_SHIFT(ShiftLeft) ASC_SHIFT(ShiftRight)
ASC_FORMS(Axpy, Unary, (class T, class U), (), (ASC_L<T> dst, ASC_L<U> src, ascendsim::Same<U> factor), dst, src,
          ascendsim::Scalar(factor))
ASC_FORMS(Cast, Unary, (class T, class U), (), (ASC_L<T> dst, ASC_L<U> src, const RoundMode& mode), dst, src, mode)

template <class T = BinaryDefaultType, class = BinaryDefaultType, const BinaryConfig& config = DEFAULT_BINARY_CONFIG,
          class U, class S, class V>
                                                            // clang-format on
                                                            void MulsCast(ASC_L<U> dst, const S& src0, const V& src1,
                                                                          uint32_t count, ASC_AT) {
  ascendsim::record("MulsCast", at, count, dst, ASC_EITHER_SCALAR);
}
template <class T, RoundMode mode>
void Truncate(ASC_L<T> dst, ASC_L<T> src, uint32_t count, ASC_AT) {
  ascendsim::record("Truncate", at, count, dst, src, mode);
}
inline void SetDeqScale(half scale, ASC_AT) { ascendsim::record("SetDeqScale", at, float(scale)); }

template <class T, bool isSetMask = true>
void Duplicate(ASC_L<T> dst, ascendsim::Same<T> value, const int32_t& count, ASC_AT) {
  ascendsim::record("Duplicate", at, ascendsim::counted<isSetMask>(count), dst, ascendsim::Scalar(value));
}
template <class T>
void Duplicate(ASC_L<T> dst, ASC_L<T> src, const int32_t& count, ASC_AT) {
  ascendsim::record("Duplicate", at, count, dst, ascendsim::Stored{src.local, ascendsim::Element<T>::name});
}
template <class T, bool isSetMask = true>
void Duplicate(ASC_L<T> dst, ascendsim::Same<T> value, ascendsim::Mask mask, uint8_t repeatTime, uint16_t blockStride,
               uint8_t repeatStride, ASC_AT) {
  const ascendsim::Repeats repeats(isSetMask, mask, repeatTime, blockStride, repeatStride);
  ascendsim::record("Duplicate", at, repeats, dst, ascendsim::Scalar(value));
}

}  // namespace AscendC
