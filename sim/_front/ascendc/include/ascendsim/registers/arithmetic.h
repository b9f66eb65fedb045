// Register instructions that work lane by lane.
#pragma once

#include "types.h"

namespace AscendC::Reg {

#define ASC_REG_UNARY(Name)                            \
  template <class T = DefaultType, ASC_MODE, class U>  \
  ASC_VOID(U)                                          \
  Name(U& dst, const U& src, ASC_MASK mask, ASC_AT) {  \
    ascendsim::trace(#Name, at, mode, mask, dst, src); \
  }
#define ASC_REG_BINARY(Name)                                          \
  template <class T = DefaultType, ASC_MODE, class U>                 \
  ASC_VOID(U)                                                         \
  Name(U& dst, const U& src0, const U& src1, ASC_MASK mask, ASC_AT) { \
    ascendsim::trace(#Name, at, mode, mask, dst, src0, src1);         \
  }
#define ASC_REG_SCALAR(Name)                                                      \
  template <class T = DefaultType, class U, ASC_MODE, class S>                    \
  ASC_VOID(S)                                                                     \
  Name(S& dst, const S& src, U scalar, ASC_MASK mask, ASC_AT) {                   \
    ascendsim::trace(#Name, at, mode, mask, dst, src, ascendsim::Scalar(scalar)); \
  }
#define ASC_REG_SHIFT(Name)                                                           \
  template <class T = DefaultType, class U = DefaultType, ASC_MODE, class S, class V> \
  ASC_VOID(S)                                                                         \
  Name(S& dst, const S& src, const V& bits, ASC_MASK mask, ASC_AT) {                  \
    ascendsim::trace(#Name, at, mode, mask, dst, src, bits);                          \
  }

// clang-format off
ASC_REG_UNARY(Abs) ASC_REG_UNARY(Neg) ASC_REG_UNARY(Not) ASC_REG_UNARY(Relu)
ASC_REG_BINARY(Add) ASC_REG_BINARY(Sub) ASC_REG_BINARY(Mul) ASC_REG_BINARY(Max) ASC_REG_BINARY(Min)
ASC_REG_BINARY(And) ASC_REG_BINARY(Or) ASC_REG_BINARY(Xor) ASC_REG_BINARY(Prelu)
ASC_REG_BINARY(AbsSub) ASC_REG_BINARY(FusedAbsSub) ASC_REG_BINARY(MulAddDst) ASC_REG_BINARY(Mula)
ASC_REG_BINARY(MulDstAdd) ASC_REG_BINARY(FusedMulDstAdd)
ASC_REG_SCALAR(Adds) ASC_REG_SCALAR(Muls) ASC_REG_SCALAR(Maxs) ASC_REG_SCALAR(Mins) ASC_REG_SCALAR(Axpy)
ASC_REG_SCALAR(ShiftLefts) ASC_REG_SCALAR(ShiftRights) ASC_REG_SCALAR(LeakyRelu)
ASC_REG_SHIFT(ShiftLeft) ASC_REG_SHIFT(ShiftRight)
    // clang-format on

    using AscendC::DivAlgo;
using AscendC::ExpAlgo;
using AscendC::LnAlgo;
using AscendC::SqrtAlgo;
using LogAlgo = LnAlgo;
using Log2Algo = LnAlgo;
using Log10Algo = LnAlgo;

#define ASC_SPECIFIC(Name, ...)                     \
  struct Name##SpecificMode {                       \
    MaskMergeMode mrgMode = MaskMergeMode::ZEROING; \
    __VA_ARGS__;                                    \
    Name##Algo algo = Name##Algo::INTRINSIC;        \
  }
ASC_SPECIFIC(Exp, static constexpr bool precisionMode = false);
ASC_SPECIFIC(Ln, static constexpr bool precisionMode = false);
ASC_SPECIFIC(Div, bool precisionMode = false);
ASC_SPECIFIC(Sqrt, bool precisionMode = false);
using LogSpecificMode = LnSpecificMode;
using Log2SpecificMode = LnSpecificMode;
using Log10SpecificMode = LnSpecificMode;

}  // namespace AscendC::Reg

namespace ascendsim {

// `mode` is how to merge, or the address of a struct that also names the algorithm.
template <auto mode, class... T>
void trace_slow(const char* name, At at, const T&... operands) {
  if constexpr (std::is_pointer_v<decltype(mode)>) {
    trace(name, at, mode->algo, mode->precisionMode, mode->mrgMode, operands...);
  } else {
    trace(name, at, AscendC::ExpAlgo::INTRINSIC, false, mode, operands...);
  }
}

}  // namespace ascendsim

namespace AscendC::Reg {

#define ASC_REG_SLOW(Name)                                                      \
  template <class T = DefaultType, auto mode = MaskMergeMode::ZEROING, class U> \
  ASC_VOID(U)                                                                   \
  Name(U& dst, const U& src, ASC_MASK mask, ASC_AT) {                           \
    ascendsim::trace_slow<mode>(#Name, at, mask, dst, src);                     \
  }
// clang-format off
ASC_REG_SLOW(Exp) ASC_REG_SLOW(Ln) ASC_REG_SLOW(Log) ASC_REG_SLOW(Log2) ASC_REG_SLOW(Log10) ASC_REG_SLOW(Sqrt)
    // clang-format on

    template <class T = DefaultType, auto mode = MaskMergeMode::ZEROING, class U>
    ASC_VOID(U)
    Div(U& dst, const U& src0, const U& src1, ASC_MASK mask, ASC_AT) {
  ascendsim::trace_slow<mode>("Div", at, mask, dst, src0, src1);
}

#define ASC_EXP_SUB(Name)                                                                                        \
  template <class T = DefaultType, class U = DefaultType, RegLayout layout = RegLayout::ZERO, ASC_MODE, class S, \
            class V>                                                                                             \
  ASC_VOID(S)                                                                                                    \
  Name(S& dst, const V& src0, const V& src1, ASC_MASK mask, ASC_AT) {                                            \
    ascendsim::trace(#Name, at, layout, mode, mask, dst, src0, src1);                                            \
  }
#define ASC_WITH_CARRY(Name)                                                                             \
  template <class T = DefaultType, class U>                                                              \
  ASC_VOID(U)                                                                                            \
  Name(MaskReg& carry, U& dst, const U& src0, const U& src1, ASC_MASK mask, ASC_AT) {                    \
    ascendsim::trace(#Name "/carry", at, mask, carry, dst, src0, src1);                                  \
  }                                                                                                      \
  template <class T = DefaultType, class U>                                                              \
  ASC_VOID(U)                                                                                            \
  Name##C(MaskReg& carry, U& dst, const U& src0, const U& src1, ASC_MASK given, ASC_MASK mask, ASC_AT) { \
    ascendsim::trace(#Name "C", at, mask, carry, dst, src0, src1, given);                                \
  }
// clang-format off
ASC_EXP_SUB(ExpSub) ASC_EXP_SUB(FusedExpSub) ASC_WITH_CARRY(Add) ASC_WITH_CARRY(Sub)
    // clang-format on

    template <class T = DefaultType, class U>
    ASC_VOID(U)
    Mull(U& low, U& high, const U& src0, const U& src1, ASC_MASK mask, ASC_AT) {
  ascendsim::trace("Mull", at, mask, low, high, src0, src1);
}

}  // namespace AscendC::Reg
