// What the calls of the vector library share. A record starts with the scratch tensor, if one was given.
#pragma once

#include "../pipes.h"
#include "../vector.h"

namespace ascendsim {

struct Work {
  Local local;
  void ascendsim_put() const {
    open_group(nullptr);
    if (local.buffer) put_local(local, "uint8"), put_integer(local.bytes);
    close_group();
  }
};

// Either of two optional parameters: the scratch tensor, and then the count.
struct Extra {
  Work work;
  int64_t count = -1;
  Extra() = default;
  Extra(L<uint8_t> tensor) : work{tensor.local} {}
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>>>
  Extra(T count) : count(static_cast<uint32_t>(count)) {}
};
inline int64_t count_of(const Extra& a, const Extra& b, int64_t whole) {
  return a.count >= 0 ? a.count : b.count >= 0 ? b.count : whole;
}

// A list that holds the operand only if it counts, since an unused tensor often has no memory.
template <class T>
List<T> only_if(bool used, const T& operand) {
  return List<T>(&operand, used);
}

// A tensor as it is, or a scalar as a `T`.
template <class T, class S>
auto operand(const S& value) {
  if constexpr (is_local<S>) {
    return value;
  } else {
    return static_cast<T>(value);
  }
}

inline constexpr int no_config = 0;

}  // namespace ascendsim

// A call with a scratch tensor between two runs of parameters, and the same call without one.
#define ASC_LIBRARY(Name, key, types, before, after, ...)                       \
  template <ASC_OPEN types>                                                     \
  void Name(ASC_OPEN before, ASC_L<uint8_t> work, ASC_OPEN after, ASC_AT) {     \
    ascendsim::record(#Name key, at, ascendsim::Work{work.local}, __VA_ARGS__); \
  }                                                                             \
  template <ASC_OPEN types>                                                     \
  void Name(ASC_OPEN before, ASC_OPEN after, ASC_AT) {                          \
    ascendsim::record(#Name key, at, ascendsim::Work(), __VA_ARGS__);           \
  }
#define ASC_REUSE bool isReuseSource = false

namespace AscendC {

// The UB that the pipe has not given out. The top 8 KB are the vendor's own, on both chips.
template <class T, TPosition position>
bool PopStackBuffer(LocalTensor<T>& tensor, ASC_AT) {
  if (!GetTPipePtr()) ascendsim::fail("operand", at, "PopStackBuffer: this unit has no TPipe");
  const int64_t start = GetTPipePtr()->pool.next[int(Hardware::UB)];
  const int64_t bytes = ascendsim::device_value("ub_bytes") - 8192 - start;
  if (bytes > 0) tensor.local = ascendsim::declare(TPosition::VECCALC, start, bytes, 1, at);
  return bytes > 0;
}

struct AscendCUtils {
  static void SetOverflow(uint64_t keepsInfinity, ASC_AT) { SetCtrlSpr<48, 48>(keepsInfinity != 0, at); }
};

}  // namespace AscendC
