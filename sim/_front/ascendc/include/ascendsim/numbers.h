// The element types that C++17 lacks.
#pragma once

#include "core/record.h"

namespace ascendsim {

// To and from a small float's bits, rounding to even. Without infinities, only all ones is NaN.
constexpr uint32_t encode_float(double value, int exponent_bits, int fraction_bits, bool has_infinity) {
  const uint32_t one = 1u << fraction_bits, all = (one << exponent_bits) - 1, infinity = all + 1 - one;
  if (value != value) return all;
  const uint32_t sign = __builtin_copysign(1.0, value) < 0 ? all + 1 : 0, top = has_infinity ? infinity : all;
  double scaled = sign ? -value : value;
  if (scaled > 1e39) return sign | top;
  uint32_t exponent = (1u << (exponent_bits - 1)) - 1;
  for (; scaled >= 2; scaled /= 2) ++exponent;
  for (; scaled < 1 && exponent > 1; scaled *= 2) --exponent;
  uint32_t whole = static_cast<uint32_t>(scaled *= one);
  whole += scaled - whole > 0.5 || (scaled - whole == 0.5 && whole % 2);
  const uint32_t bits = (exponent - 1) * one + whole;
  return sign | (bits < top ? bits : top);
}

constexpr float decode_float(uint32_t bits, int exponent_bits, int fraction_bits, bool has_infinity) {
  const uint32_t one = 1u << fraction_bits, all = (one << exponent_bits) - 1, infinity = all + 1 - one;
  const uint32_t size = bits & all, field = size / one;
  if (size == all || (has_infinity && size > infinity)) return __builtin_nanf("");
  double value = has_infinity && size == infinity ? __builtin_inf() : (size % one + (field ? one : 0.0)) / one;
  int exponent = static_cast<int>(field ? field : 1) - (1 << (exponent_bits - 1)) + 1;
  for (; exponent > 0; --exponent) value *= 2;
  for (; exponent < 0; ++exponent) value /= 2;
  return static_cast<float>(bits > all ? -value : value);
}

// Computes as a float.
template <class Bits, int exponent_bits, int fraction_bits, bool has_infinity = true>
struct SmallFloat {
  Bits bits;
  SmallFloat() = default;
  template <class T, class = decltype(static_cast<double>(*static_cast<const T*>(nullptr)))>
  constexpr SmallFloat(const T& value)
      : bits(encode_float(static_cast<double>(value), exponent_bits, fraction_bits, has_infinity)) {}
  constexpr operator float() const { return decode_float(bits, exponent_bits, fraction_bits, has_infinity); }
  SmallFloat& operator+=(float other) { return *this = *this + other; }
  SmallFloat& operator-=(float other) { return *this = *this - other; }
  SmallFloat& operator*=(float other) { return *this = *this * other; }
  SmallFloat& operator/=(float other) { return *this = *this / other; }
};

// A type that the scalar unit can move, but not compute with.
template <int kind>
struct Opaque {
  uint8_t bits;
  Opaque() = default;
  constexpr Opaque(int bits) : bits(bits) {}
  explicit constexpr operator double() const { return bits; }
};

}  // namespace ascendsim

#ifdef __FLT16_MAX__
using half = _Float16;
inline std::ostream& operator<<(std::ostream& stream, half value) { return stream << static_cast<float>(value); }
inline std::ostream& operator<<(std::ostream&& stream, half value) { return stream << value; }
// Without these, a call with a half could mean any of the wider types.
namespace std {
inline half abs(half value) { return value < 0 ? -value : value; }
#define ASC_AS_FLOAT(name) \
  inline auto name(half value) { return name(static_cast<float>(value)); }
ASC_AS_FLOAT(fabs)
ASC_AS_FLOAT(sqrt)
ASC_AS_FLOAT(exp)
ASC_AS_FLOAT(isnan)
ASC_AS_FLOAT(isinf)
ASC_AS_FLOAT(to_string)
}  // namespace std
#else
using half = ascendsim::SmallFloat<uint16_t, 5, 10>;
#endif
using float16_t = half;
using float32_t = float;
using bfloat16_t = ascendsim::SmallFloat<uint16_t, 8, 7>;
using fp8_e4m3fn_t = ascendsim::SmallFloat<uint8_t, 4, 3, false>;
using fp8_e5m2_t = ascendsim::SmallFloat<uint8_t, 5, 2>;
using fp8_e8m0_t = ascendsim::Opaque<0>;
using hifloat8_t = ascendsim::Opaque<1>;
using fp4x2_e2m1_t = ascendsim::Opaque<2>;
using fp4x2_e1m2_t = ascendsim::Opaque<3>;
namespace AscendC {
using int4b_t = ascendsim::Opaque<4>;
}

#define ASC_ELEMENT(T, python_name, width)           \
  template <>                                        \
  struct ascendsim::Element<T> {                     \
    static constexpr int bits = width;               \
    static constexpr const char* name = python_name; \
  }
ASC_ELEMENT(float, "float", 32);
ASC_ELEMENT(double, "uint64", 64);
ASC_ELEMENT(half, "half", 16);
ASC_ELEMENT(bfloat16_t, "bfloat16", 16);
ASC_ELEMENT(fp8_e4m3fn_t, "e4m3", 8);
ASC_ELEMENT(fp8_e5m2_t, "e5m2", 8);
ASC_ELEMENT(fp8_e8m0_t, "uint8", 8);
ASC_ELEMENT(hifloat8_t, "hif8", 8);
ASC_ELEMENT(fp4x2_e2m1_t, "fp4_e2m1", 4);
ASC_ELEMENT(fp4x2_e1m2_t, "fp4_e1m2", 4);
ASC_ELEMENT(AscendC::int4b_t, "int4", 4);
