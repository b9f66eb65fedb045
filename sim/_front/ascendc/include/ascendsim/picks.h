// Compare and select, and the operators on whole tensors.
#pragma once

#include "vector.h"

namespace ascendsim {

struct LastCmpMask {
  Local source;
};

// The right side of an operator, with the user's line.
template <class T>
struct Second {
  L<T> tensor;
  At at;
  Second(L<T> tensor, ASC_AT) : tensor(tensor), at(at) {}
};

// `a + b` or `a < b`, until it is assigned.
template <class T, class... Mode>
struct Expression {
  const char* name;
  L<T> first;
  Second<T> second;
  std::tuple<Mode...> mode;
  template <class U>
  void ascendsim_assign(L<U> dst) const {
    const int64_t count = sizeof...(Mode) ? first.GetSize() : dst.GetSize();
    record(name, second.at, count, dst, first, second.tensor, std::get<Mode>(mode)...);
  }
};
template <class T, class... Mode>
Expression(const char*, L<T>, Second<T>, std::tuple<Mode...>) -> Expression<T, Mode...>;

}  // namespace ascendsim

namespace AscendC {

ASC_ENUM(CMPMODE, LT, GT, EQ, LE, GE, NE)
ASC_ENUM(SELMODE, VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE)

// The forms whose scalar may stand on either side.
#define ASC_COMPARES(Name)                                                                         \
  template <class = BinaryDefaultType, class = BinaryDefaultType, bool isSetMask = true,           \
            const BinaryConfig& config = DEFAULT_BINARY_CONFIG, class U, class S, class V>         \
  void Name(ASC_L<U> dst, const S& src0, const V& src1, CMPMODE mode, uint32_t count, ASC_AT) {    \
    ascendsim::record(#Name, at, count, dst, ASC_EITHER_SCALAR, mode);                             \
  }                                                                                                \
  template <class = BinaryDefaultType, class = BinaryDefaultType, bool isSetMask = true,           \
            const BinaryConfig& config = DEFAULT_BINARY_CONFIG, class U, class S, class V>         \
  void Name(ASC_L<U> dst, const S& src0, const V& src1, CMPMODE mode, ASC_MASKED(Unary), ASC_AT) { \
    ascendsim::record(#Name, at, ASC_REPEATS, dst, ASC_EITHER_SCALAR, mode);                       \
  }

// clang-format off
ASC_FORMS(Compare, Binary, (class T, class U), (), (ASC_L<U> dst, ASC_L<T> src0, ASC_L<T> src1, CMPMODE mode), dst,
          src0, src1, mode)
ASC_COMPARES(Compares) ASC_COMPARES(CompareScalar)

template <class T, bool isSetMask = true>
    // clang-format on
    void Compare(ASC_L<T> src0, ASC_L<T> src1, CMPMODE mode, ascendsim::Mask mask, const BinaryRepeatParams& params,
                 ASC_AT) {
  ascendsim::record("Compare/register", at, ascendsim::Repeats(isSetMask, mask, 1, params), src0, src1, mode);
}
template <class T>
void GetCmpMask(ASC_L<T> dst, ASC_AT) {
  ascendsim::record("GetCmpMask", at, dst);
}
template <class T>
void SetCmpMask(ASC_L<T> src, ASC_AT) {
  ascendsim::unit_state<ascendsim::LastCmpMask>().source = src.local;
  ascendsim::record("SetCmpMask", at, src);
}

// The mode says whether one of two tensors stands for a scalar, and `config` which.
#define ASC_SELECTED \
  dst, bits, ascendsim::source<V, false>(src0), ascendsim::source<S, false>(src1), mode, config.scalarTensorIndex
template <class = BinaryDefaultType, class = BinaryDefaultType, const BinaryConfig& config = DEFAULT_BINARY_CONFIG,
          class U, class B, class S, class V>
void Select(ASC_L<U> dst, ASC_L<B> bits, const S& src0, const V& src1, SELMODE mode, uint32_t count, ASC_AT) {
  ascendsim::record("Select", at, count, ASC_SELECTED);
}
template <class = BinaryDefaultType, class = BinaryDefaultType, bool isSetMask = true,
          const BinaryConfig& config = DEFAULT_BINARY_CONFIG, class U, class B, class S, class V>
void Select(ASC_L<U> dst, ASC_L<B> bits, const S& src0, const V& src1, SELMODE mode, ASC_MASKED(Binary), ASC_AT) {
  ascendsim::record("Select", at, ASC_REPEATS, ASC_SELECTED);
}
// These two take from the compare register what they lack: the scalar, the bits, or the address of the bits.
template <class T, class U>
void Select(ASC_L<T> dst, ASC_L<U> bits, ASC_L<T> src, uint8_t repeatTime, const BinaryRepeatParams& params, ASC_AT) {
  ascendsim::record("Select/scalar", at, ascendsim::Repeats(false, 0, repeatTime, params), dst, bits, src);
}
template <class T, SELMODE mode>
void Select(ASC_L<T> dst, ASC_L<T> src0, ASC_L<T> src1, uint8_t repeatTime, const BinaryRepeatParams& params, ASC_AT) {
  const ascendsim::Repeats repeats(false, 0, repeatTime, params);
  if (mode == SELMODE::VSEL_CMPMASK_SPR) return ascendsim::record("Select/register", at, repeats, dst, src0, src1);
  const LocalTensor<uint32_t> holder(ascendsim::unit_state<ascendsim::LastCmpMask>().source);
  const LocalTensor<uint8_t> bits(ascendsim::local_at(holder.GetValue(0, at), at));
  ascendsim::record("Select", at, repeats, dst, bits, src0, src1, mode, 1);
}

#define ASC_OPERATOR(symbol, Name, ...)                                                    \
  template <class T>                                                                       \
  auto operator symbol(const LocalTensor<T>& a, ascendsim::Same<ascendsim::Second<T>> b) { \
    return ascendsim::Expression{#Name, a, b, std::make_tuple(__VA_ARGS__)};               \
  }
// clang-format off
ASC_OPERATOR(+, Add) ASC_OPERATOR(-, Sub) ASC_OPERATOR(*, Mul) ASC_OPERATOR(/, Div) ASC_OPERATOR(&, And)
ASC_OPERATOR(|, Or) ASC_OPERATOR(<, Compare, CMPMODE::LT) ASC_OPERATOR(>, Compare, CMPMODE::GT)
ASC_OPERATOR(<=, Compare, CMPMODE::LE) ASC_OPERATOR(>=, Compare, CMPMODE::GE)
ASC_OPERATOR(==, Compare, CMPMODE::EQ) ASC_OPERATOR(!=, Compare, CMPMODE::NE)
// clang-format on

}  // namespace AscendC
