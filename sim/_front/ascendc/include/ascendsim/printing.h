// Printing and assertions, for both the host and kernels.
#pragma once

#include "core/unit.h"
#include "numbers.h"

namespace ascendsim {

// What printf's formats expect.
template <class T>
auto printable(T value) {
  if constexpr (std::is_same_v<T, half> || std::is_class_v<T>) {
    return static_cast<double>(value);
  } else {
    return value;
  }
}
template <class, class>
struct Reference;
template <class Tensor, class T>
auto printable(Reference<Tensor, T> element) {
  return printable(T(element));
}

template <class... T>
[[noreturn]] void failed_assertion(At at, const char* condition, const char* format = "", T... values) {
  char text[512];
  snprintf(text, sizeof text, format, printable(values)...);
  text[strcspn(text, "\n")] = 0;
  fail("assert", at, "the assertion `%s` fails%s%s", condition, *text ? ": " : "", text);
}

}  // namespace ascendsim

template <class... T>
int ascendsim_printf(const char* format, T... values) {
  if (!ascendsim::in_kernel()) return printf(format, ascendsim::printable(values)...);
  std::string text(snprintf(nullptr, 0, format, ascendsim::printable(values)...), 0);
  snprintf(text.data(), text.size() + 1, format, ascendsim::printable(values)...);
  return ascendsim::print_from_kernel(text.c_str()), text.size();
}
namespace std {
using ::ascendsim_printf;
}
#define printf(...) ascendsim_printf(__VA_ARGS__)
#define PRINTF(...) ascendsim_printf(__VA_ARGS__)

#include <assert.h>
#define ascendc_assert(...) assert(__VA_ARGS__)
#define ASSERT(...) ((void)0)  // only the vendor's debugger checks these two
#define ASCENDC_ASSERT(...) ((void)0)
