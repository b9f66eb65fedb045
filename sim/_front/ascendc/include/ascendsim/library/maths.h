// The library's element-wise functions. Their options choose among approximations, and here all are exact.
#pragma once

#include "base.h"

#define ASC_EXTRAS ascendsim::Extra a = {}, ascendsim::Extra b = {}, ASC_AT
#define ASC_MAPPED(Name, whole, ...) \
  ascendsim::record(#Name "/library", at, a.work, ascendsim::count_of(a, b, whole.GetSize()), __VA_ARGS__)
#define ASC_OPTIONS class T, ASC_REUSE, const auto& config = ascendsim::no_config
#define ASC_OF_ONE(Name)                              \
  template <ASC_OPTIONS>                              \
  void Name(ASC_L<T> dst, ASC_L<T> src, ASC_EXTRAS) { \
    ASC_MAPPED(Name, src, dst, src);                  \
  }
#define ASC_OF_TWO(Name)                                              \
  template <ASC_OPTIONS>                                              \
  void Name(ASC_L<T> dst, ASC_L<T> src0, ASC_L<T> src1, ASC_EXTRAS) { \
    ASC_MAPPED(Name, src0, dst, src0, src1);                          \
  }
#define ASC_GELU(Name)                                                         \
  template <class T, bool highPrecision = false, bool highPerformance = false> \
  void Name(ASC_L<T> dst, ASC_L<T> src, ASC_EXTRAS) {                          \
    ASC_MAPPED(Name, src, dst, src);                                           \
  }
// The newer calls take their options first.
#define ASC_NEWER(Name, types, parameters, ...)                                       \
  struct Name##Config {                                                               \
    bool isReuseSource = false;                                                       \
    int8_t scalarTensorIndex = 1;                                                     \
  };                                                                                  \
  template <const auto& config = ascendsim::default_of<Name##Config>, ASC_OPEN types> \
  void Name(ASC_L<T> dst, ASC_OPEN parameters, ASC_EXTRAS) {                          \
    ASC_MAPPED(Name, dst, dst, __VA_ARGS__);                                          \
  }
#define ASC_NEWER_OF_ONE(Name) ASC_NEWER(Name, (class T, class U), (ASC_L<U> src), src)
#define ASC_NEWER_OF_TWO(Name) ASC_NEWER(Name, (class T, class U), (ASC_L<U> src0, ASC_L<U> src1), src0, src1)
#define ASC_LOGICAL_SCALAR(Name)                                               \
  ASC_NEWER(Name, (class T, class S, class V), (const S& src0, const V& src1), \
            ascendsim::truth<V, config.scalarTensorIndex == 0>(src0),          \
            ascendsim::truth<S, config.scalarTensorIndex != 0>(src1))
#define ASC_CHOICES(Name, ...)        \
  enum class Name##Algo{__VA_ARGS__}; \
  struct Name##Config {               \
    Name##Algo algo{};                \
  };

namespace ascendsim {

template <class Config>
inline constexpr Config default_of{};

template <class Other, bool stored, class S>
auto truth(const S& value) {
  if constexpr (is_local<S>) {
    return source<Other, stored>(value);
  } else {
    return value != S(0);
  }
}

}  // namespace ascendsim

namespace AscendC {

// clang-format off
ASC_CHOICES(Sin, POLYNOMIAL_APPROXIMATION, RADIAN_REDUCTION) ASC_CHOICES(Cos, POLYNOMIAL_APPROXIMATION, RADIAN_REDUCTION)
ASC_CHOICES(Atan, TAYLOR_EXPANSION, POLYNOMIAL_APPROXIMATION) ASC_CHOICES(Tanh, INTRINSIC, SUBSECTION_COMPENSATION)
ASC_CHOICES(Erf, PADE_APPROXIMATION, SUBSECTION_POLYNOMIAL_APPROXIMATION) ASC_CHOICES(Power, INTRINSIC, DOUBLE_FLOAT_TECH)

ASC_OF_ONE(Log) ASC_OF_ONE(Log2) ASC_OF_ONE(Log10) ASC_OF_ONE(Erf) ASC_OF_ONE(Erfc) ASC_OF_ONE(Lgamma) ASC_OF_ONE(Digamma)
ASC_OF_ONE(Sin) ASC_OF_ONE(Cos) ASC_OF_ONE(Tan) ASC_OF_ONE(Asin) ASC_OF_ONE(Acos) ASC_OF_ONE(Atan)
ASC_OF_ONE(Sinh) ASC_OF_ONE(Cosh) ASC_OF_ONE(Tanh) ASC_OF_ONE(Asinh) ASC_OF_ONE(Acosh) ASC_OF_ONE(Atanh)
ASC_OF_ONE(Floor) ASC_OF_ONE(Ceil) ASC_OF_ONE(Round) ASC_OF_ONE(Trunc) ASC_OF_ONE(Frac) ASC_OF_ONE(Sign)
ASC_OF_ONE(Sigmoid) ASC_OF_ONE(Silu) ASC_GELU(Gelu) ASC_GELU(FasterGelu) ASC_GELU(FasterGeluV2)
ASC_OF_TWO(Power) ASC_OF_TWO(Fmod) ASC_OF_TWO(Xor) ASC_OF_TWO(Hypot) ASC_OF_TWO(GeGLU) ASC_OF_TWO(ReGlu)

ASC_NEWER_OF_ONE(Rint) ASC_NEWER_OF_ONE(IsNan) ASC_NEWER_OF_ONE(IsInf) ASC_NEWER_OF_ONE(BitwiseNot)
ASC_NEWER_OF_ONE(LogicalNot) ASC_NEWER_OF_TWO(BitwiseAnd) ASC_NEWER_OF_TWO(BitwiseOr) ASC_NEWER_OF_TWO(BitwiseXor)
ASC_NEWER_OF_TWO(LogicalAnd) ASC_NEWER_OF_TWO(LogicalOr) ASC_NEWER_OF_TWO(LogicalXor)
ASC_LOGICAL_SCALAR(LogicalAnds) ASC_LOGICAL_SCALAR(LogicalOrs)
ASC_NEWER(Fma, (class T), (ASC_L<T> src0, ASC_L<T> src1, ASC_L<T> src2), src0, src1, src2)
ASC_NEWER(SinCos, (class T), (ASC_L<T> cosines, ASC_L<T> src), cosines, src)
ASC_NEWER(Clamp, (class T, class U, class S), (ASC_L<T> src, const U& low, const S& high), src,
          ascendsim::operand<T>(low), ascendsim::operand<T>(high))

ASC_LIBRARY(ClampMax, "/library", (class T, ASC_REUSE), (ASC_L<T> dst, ASC_L<T> src),
            (ascendsim::Same<T> bound, uint32_t count), count, dst, src, bound)
ASC_LIBRARY(ClampMin, "/library", (class T, ASC_REUSE), (ASC_L<T> dst, ASC_L<T> src),
            (ascendsim::Same<T> bound, uint32_t count), count, dst, src, bound)
ASC_LIBRARY(Exp, "/library", (class T, uint8_t taylorExpandLevel, ASC_REUSE), (ASC_L<T> dst, ASC_L<T> src),
            (uint32_t count), count, dst, src)

enum class FmodAlgo { NORMAL, ITERATION_COMPENSATION };
// clang-format on
constexpr uint32_t FMOD_ITERATION_NUM_MAX = 11;
struct FmodConfig {
  FmodAlgo algo = FmodAlgo::NORMAL;
  uint32_t iterationNum = FMOD_ITERATION_NUM_MAX;
};

template <ASC_OPTIONS>
void Power(ASC_L<T> dst, ASC_L<T> base, ascendsim::Same<T> exponent, ASC_EXTRAS) {
  ASC_MAPPED(Power, base, dst, base, exponent);
}
template <ASC_OPTIONS>
void Power(ASC_L<T> dst, ascendsim::Same<T> base, ASC_L<T> exponent, ASC_EXTRAS) {
  ASC_MAPPED(Power, exponent, dst, base, exponent);
}
template <ASC_OPTIONS>
void SwiGLU(ASC_L<T> dst, ASC_L<T> src0, ASC_L<T> src1, float beta, ASC_EXTRAS) {
  ASC_MAPPED(SwiGLU, src0, dst, src0, src1, beta);
}
template <ASC_OPTIONS>
void Swish(ASC_L<T> dst, ASC_L<T> src, uint32_t count, ascendsim::Same<T> beta, ASC_AT) {
  ascendsim::record("Swish/library", at, ascendsim::Work(), count, dst, src, beta);
}
template <class T, class U, ASC_REUSE>
void Axpy(ASC_L<T> dst, ASC_L<U> src, ascendsim::Same<U> factor, ASC_L<uint8_t>, uint32_t count, ASC_AT) {
  ascendsim::record("Axpy/library", at, ascendsim::Work(), count, dst, src, factor);
}
template <class T, class U>
void IsFinite(ASC_L<U> dst, ASC_L<T> src, uint32_t count, ASC_AT) {
  ascendsim::record("IsFinite/library", at, ascendsim::Work(), count, dst, src);
}
template <class T, class U, class S, class V>
void Where(ASC_L<T> dst, const U& chosen, const S& other, ASC_L<V> condition, uint32_t count, ASC_AT) {
  ascendsim::record("Where/library", at, ascendsim::Work(), count, dst, condition, ascendsim::operand<T>(chosen),
                    ascendsim::operand<T>(other));
}

#define ASC_ARANGE(Name)                                                                              \
  template <class T>                                                                                  \
  void Name(ASC_L<T> dst, ascendsim::Same<T> first, ascendsim::Same<T> step, int32_t count, ASC_AT) { \
    ascendsim::record(#Name, at, ascendsim::Work(), count, dst, first, step);                         \
  }
ASC_ARANGE(Arange)
ASC_ARANGE(ArithProgression)

}  // namespace AscendC
