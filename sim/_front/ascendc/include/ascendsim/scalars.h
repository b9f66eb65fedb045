// The scalar unit: its data cache, its atomics and its conversions.
#pragma once

#include "tensors.h"

namespace AscendC {

ASC_ENUM(CacheLine, SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE)
enum class DcciDst { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

template <class T, CacheLine lines, DcciDst = DcciDst::CACHELINE_ALL>
void DataCacheCleanAndInvalid(ascendsim::G<T> tensor, ASC_AT) {
  ascendsim::unit_state<ascendsim::DataCache>().cleaned = true;
  if (tensor.GetPhyAddr()) {
    ascendsim::record("DataCacheCleanAndInvalid", at, tensor, lines);
  } else if (lines == CacheLine::ENTIRE_DATA_CACHE) {  // which needs no address
    ascendsim::record("DataCacheCleanAndInvalid", at, LocalTensor<T>(TPosition::VECCALC, 0, 0, at), lines);
  }
}
template <class T, CacheLine, DcciDst = DcciDst::CACHELINE_ALL>
void DataCacheCleanAndInvalid(ascendsim::L<T>) {}
template <class T, class Offset>
void DataCachePreload(ascendsim::G<T>, Offset) {}
inline void ICachePreLoad(int64_t) {}
inline int64_t GetICachePreloadStatus() { return 0; }

template <class T>
T ReadGmByPassDCache(T* address, ASC_AT) {
  return ascendsim::read<T>("ReadGmByPassDCache", at, ascendsim::global_at(address),
                            ascendsim::polls(address, true, at));
}
template <class T>
void WriteGmByPassDCache(T* address, std::common_type_t<T> value, ASC_AT) {
  ascendsim::record("WriteGmByPassDCache", at, ascendsim::global_at(address),
                    ascendsim::Scalar(ascendsim::bits_of(value)));
}

#define ASC_ATOMIC(Name)                                                                           \
  template <class T>                                                                               \
  T Name(T* address, std::common_type_t<T> value, ASC_AT) {                                        \
    return ascendsim::read<T>(#Name, at, ascendsim::global_at(address), ascendsim::Scalar(value)); \
  }
ASC_ATOMIC(AtomicAdd)
ASC_ATOMIC(AtomicMax)
ASC_ATOMIC(AtomicMin)
ASC_ATOMIC(AtomicExch)
template <class T>
T AtomicCas(T* address, std::common_type_t<T> expected, std::common_type_t<T> value, ASC_AT) {
  return ascendsim::read<T>("AtomicCas", at, ascendsim::global_at(address), expected, ascendsim::Scalar(value));
}

template <class T>
constexpr float ToFloat(const T& value) {
  return static_cast<float>(value);
}
template <class = void>
constexpr bfloat16_t ToBfloat16(float value) {
  return value;
}
template <class T>
constexpr auto Cast(const T& value) {
  return static_cast<std::conditional_t<std::is_same_v<T, float>, bfloat16_t, float>>(value);
}

template <class T, class U, auto mode>
U ScalarCast(T value) {
  using Mode = decltype(mode);
  const double x = value;
  if constexpr (std::is_integral_v<U>) {
    const double whole = mode == Mode::CAST_FLOOR   ? std::floor(x)
                         : mode == Mode::CAST_CEIL  ? std::ceil(x)
                         : mode == Mode::CAST_ROUND ? std::round(x)
                         : mode == Mode::CAST_TRUNC ? std::trunc(x)
                                                    : std::nearbyint(x);
    using Limits = std::numeric_limits<U>;
    return x != x ? 0 : whole >= double(Limits::max()) ? Limits::max() : U(std::max(whole, double(Limits::min())));
  } else {
    U result = static_cast<U>(x);
    uint64_t bits = ascendsim::bits_of(result);
    if (mode == Mode::CAST_ODD && x == x && double(result) != x)
      bits = (bits - (std::abs(double(result)) > std::abs(x))) | 1;
    return __builtin_memcpy(&result, &bits, sizeof result), result;
  }
}

template <class T, class U, auto mode>
U Cast(T value) {
  return ScalarCast<T, U, mode>(value);
}

template <class = void>
int64_t CountBitsCntSameAsSignBit(int64_t value) {
  return value == 0 || value == -1 ? -1 : __builtin_clrsbll(value);
}
template <class = void>
int64_t ScalarCountLeadingZero(uint64_t value) {
  return value ? __builtin_clzll(value) : 64;
}
template <class = void>
int64_t CountLeadingZero(uint64_t value) {
  return ScalarCountLeadingZero(value);
}
template <int bit>
int64_t ScalarGetCountOfValue(uint64_t value) {
  return __builtin_popcountll(bit ? value : ~value);
}
template <int bit>
int64_t GetBitCount(uint64_t value) {
  return ScalarGetCountOfValue<bit>(value);
}
template <int bit>
int64_t ScalarGetSFFValue(uint64_t value) {
  return __builtin_ffsll(bit ? value : ~value) - 1;
}
template <int bit>
int64_t GetSFFValue(uint64_t value) {
  return ScalarGetSFFValue<bit>(value);
}

}  // namespace AscendC
