// Constants, scalar helpers and type traits. The helpers are templates, so that a user's own of the same name wins.
#pragma once

namespace AscendC {

constexpr int32_t ONE_BLK_SIZE = 32, ONE_REPEAT_BYTE_SIZE = 256, BLOCK_CUBE = 16, CACHE_LINE_SIZE = 64;
constexpr int32_t DEFAULT_BLK_STRIDE = 1, DEFAULT_REPEAT_STRIDE = 8, DEFAULT_BLK_NUM = 8, DEFAULT_C0_SIZE = 32;
constexpr int32_t MAX_REPEAT_TIMES = 255;
constexpr uint32_t VECTOR_REG_WIDTH = 256;
constexpr uint64_t MASK_PLACEHOLDER = 0;
constexpr uint64_t MASK_PLACEHOLDER_LIST[2] = {0, 0};

constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }
constexpr uint32_t GetVecLen() { return VECTOR_REG_WIDTH; }
constexpr uint32_t GetUBSizeInBytes() { return (__NPU_ARCH__ == 2201 ? 192 : 248) * 1024; }
constexpr uint32_t GetRuntimeUBSize() { return GetUBSizeInBytes(); }

template <class = void>
constexpr int32_t CeilDivision(int32_t a, int32_t b) {
  return b ? (a + b - 1) / b : 0;
}
template <class = void>
constexpr uint32_t DivCeil(uint32_t a, uint32_t b) {
  return b ? (a + b - 1) / b : 0;
}
template <class = void>
constexpr uint32_t Ceil(uint32_t a, uint32_t b) {
  return DivCeil(a, b);
}
template <class = void>
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) {
  return DivCeil(a, b) * b;
}

template <class T>
struct NumericLimits {
  static constexpr bool is_half = std::is_same_v<T, half>, is_bfloat = std::is_same_v<T, bfloat16_t>;
  using Wide = std::numeric_limits<std::conditional_t<std::is_integral_v<T>, T, float>>;
  static constexpr T Max() { return is_half ? T(65504.f) : is_bfloat ? T(0x1.fep127f) : T(Wide::max()); }
  static constexpr T Min() { return is_half ? T(0x1p-14f) : T(Wide::min()); }
  static constexpr T Lowest() { return std::is_integral_v<T> ? Min() : T(-Max()); }
  static constexpr T Infinity() { return T(Wide::infinity()); }
  static constexpr T NegativeInfinity() { return T(-Wide::infinity()); }
  static constexpr T QuietNaN() { return T(Wide::quiet_NaN()); }
  static constexpr T DeNormMin() { return is_half ? T(0x1p-24f) : is_bfloat ? T(0x1p-133f) : T(Wide::denorm_min()); }
};

template <class A, class B>
using IsSameType = std::is_same<A, B>;
template <bool condition, class A, class B>
using Conditional = std::conditional<condition, A, B>;
template <class T>
using PrimT = T;
template <class T, class... Choices>
constexpr bool SupportType() {
  return (std::is_same_v<T, Choices> || ...);
}

namespace Std {
using namespace std;
template <class T, class... Choices>
constexpr bool is_one_of_v = SupportType<T, Choices...>();
template <class T, class... Choices>
using is_one_of = bool_constant<is_one_of_v<T, Choices...>>;
}  // namespace Std

}  // namespace AscendC
