// How a call is recorded: `record("Name", at, arguments...)` reaches the Python function marked `@api("Name")`.
//
//   Argument                              Arrives as
//   integer, bool, float, string literal  the same
//   array, `List(pointer, count)`         tuple
//   `ASC_ENUM`                            its name
//   struct with `ASC_FIELDS`              `Fields`
//   tensor                                `Tensor`
//   `type_of<T>()`                        `DType`
//   `Scalar(value)`                       `Scalar`
//
// Equal records are translated once. Two things may vary without making a record new: the offset of its first
// GM tensor, and the value of its one `Scalar`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

// The last parameter of every call: the user's line. Pass `at` on to the calls that a call is made of.
#define ASC_AT ::ascendsim::At at = ::ascendsim::At()

#define ASC_NAMES(Name, ...) \
  inline const char* ascendsim_names(Name) { return #__VA_ARGS__; }
#define ASC_ENUM(Name, ...)                  \
  enum class Name : uint8_t { __VA_ARGS__ }; \
  ASC_NAMES(Name, __VA_ARGS__)
#define ASC_UNSCOPED_ENUM(Name, ...) \
  enum Name { __VA_ARGS__ };         \
  ASC_NAMES(Name, __VA_ARGS__)

#define ASC_FIELDS(...) \
  void ascendsim_put() const { ::ascendsim::put_fields(#__VA_ARGS__, __VA_ARGS__); }

namespace ascendsim {

struct At {
  const char* file;
  int line;
  explicit constexpr At(const char* file = __builtin_FILE(), int line = __builtin_LINE()) : file(file), line(line) {}
};

void begin_record(const char* name, At at);
void end_record();
void put_integer(int64_t value);
void put_unsigned(uint64_t value);
void put_float(double value);
void put_literal(const char* text);  // which must outlive the kernel
void put_text(const char* text);     // which is copied
void put_enum(const char* names, int64_t value);
void put_type(const char* name);
void put_scalar(uint64_t bits, bool is_float);
void open_group(const char* names);  // a struct, or without names a list
void close_group();

// Sleeps until the last record has been simulated. Gives the bits that its last operation, a scalar read, returned.
uint64_t await_value();
// Reports a kernel's mistake, and ends the unit.
[[noreturn]] void fail(const char* code, At at, const char* format, ...);

// Specialised for each element type, with `name` as in Python's `DT`.
template <class T>
struct Element {
  static_assert(std::is_integral_v<T> || std::is_enum_v<T>, "a tensor cannot hold this type");
  static constexpr int bits = 8 * sizeof(T);
  static constexpr const char* name = std::is_signed_v<T> ? (bits == 8    ? "int8"
                                                             : bits == 16 ? "int16"
                                                             : bits == 32 ? "int"
                                                                          : "int64")
                                                          : (bits == 8    ? "uint8"
                                                             : bits == 16 ? "uint16"
                                                             : bits == 32 ? "uint32"
                                                                          : "uint64");
};
template <class T>
struct Element<const T> : Element<T> {};

template <class T>
struct type_of {
  void ascendsim_put() const { put_type(Element<T>::name); }
};

// An operand that changes only values, never addresses or time.
struct Scalar {
  uint64_t bits;
  bool is_float;
  template <class T>
  explicit Scalar(T value) : is_float(!std::is_integral_v<T>) {
    if constexpr (std::is_integral_v<T>) {
      bits = value;
    } else {
      double wide = static_cast<float>(value);
      __builtin_memcpy(&bits, &wide, sizeof bits);
    }
  }
  void ascendsim_put() const { put_scalar(bits, is_float); }
};

template <class T, class = void>
constexpr bool puts_itself = false;
template <class T>
constexpr bool puts_itself<T, decltype(static_cast<const T*>(nullptr)->ascendsim_put())> = true;
template <class T, class = void>
constexpr bool has_names = false;
template <class T>
constexpr bool has_names<T, decltype(void(ascendsim_names(T())))> = true;

template <class T>
void put(const T& value) {
  if constexpr (puts_itself<T>) {
    value.ascendsim_put();
  } else if constexpr (std::is_convertible_v<T, const char*>) {
    put_literal(value);
  } else if constexpr (std::is_array_v<T>) {
    open_group(nullptr);
    for (const auto& item : value) put(item);
    close_group();
  } else if constexpr (std::is_enum_v<T> && has_names<T>) {
    put_enum(ascendsim_names(value), static_cast<int64_t>(value));
  } else if constexpr (std::is_unsigned_v<T>) {
    put_unsigned(value);
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    put_integer(static_cast<int64_t>(value));
  } else {
    put_float(static_cast<double>(value));
  }
}

template <class T>
struct List {
  const T* items;
  size_t count;
  List(const T* items, size_t count) : items(items), count(count) {}
  void ascendsim_put() const {
    open_group(nullptr);
    for (size_t i = 0; i < count; ++i) put(items[i]);
    close_group();
  }
};

template <class... T>
void put_fields(const char* names, const T&... fields) {
  open_group(names);
  (put(fields), ...);
  close_group();
}

template <class... T>
void record(const char* name, At at, const T&... arguments) {
  begin_record(name, at);
  (put(arguments), ...);
  end_record();
}

// A call that returns a value to the kernel.
template <class Value, class... T>
Value read(const char* name, At at, const T&... arguments) {
  record(name, at, arguments...);
  uint64_t bits = await_value();
  Value value;
  __builtin_memcpy(static_cast<void*>(&value), &bits, sizeof value);
  return value;
}

}  // namespace ascendsim
