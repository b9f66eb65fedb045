// The host of a launch from Python. It goes after the preprocessed kernel file, so it can have no directive.
//
//   program                    prints the layouts of the parameters and the tiling structs, and launches on zeros
//   program BLOCKS VALUE...    launches. A value is its bytes in hex. A pointer is "null", or a size to allocate,
//                              with "?" after it if there are no values
//
// `host.py` adds a `member` for each name that a field may have, and a `main` that calls `host`.
namespace ascendsim {

void* allocate(size_t bytes, At at);
void withhold(void* pointer);

// Never destroyed, and made on first use, because it is filled while statics are being made.
inline std::string& tilings() {
  static auto* text = new std::string;
  return *text;
}

template <int number>
struct Name {};
template <class T>
void members(std::string& text, const T& object);

template <class T>
std::string layout() {
  std::string text = "{\"bytes\":" + std::to_string(sizeof(T)) + ",";
  if constexpr (std::is_array_v<T>) {
    text += "\"item\":" + layout<std::remove_extent_t<T>>();
  } else if constexpr (std::is_pointer_v<T>) {
    text += "\"type\":\"pointer\"";
  } else if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, double>) {
    text += std::is_integral_v<T> ? "\"type\":\"bool\"" : "\"type\":\"double\"";
  } else if constexpr (std::is_enum_v<T>) {
    return layout<std::underlying_type_t<T>>();
  } else if constexpr (std::is_constructible_v<double, T>) {
    text += std::string("\"type\":\"") + Element<T>::name + "\"";
  } else {
    text += std::string("\"name\":\"") + __PRETTY_FUNCTION__ + "\",\"fields\":[";
    members(text, *static_cast<const T*>(calloc(1, sizeof(T))));
    text += "null]";
  }
  return text + "}";
}

template <class T, class Field>
void field(std::string& text, const char* name, const T& object, const Field& value) {
  const auto offset = reinterpret_cast<const char*>(&value) - reinterpret_cast<const char*>(&object);
  text += std::string("[\"") + name + "\"," + std::to_string(offset) + "," + layout<Field>() + "],";
}

template <class Pointer>
using IfField = std::enable_if_t<std::is_member_object_pointer_v<Pointer>>;
template <class Number, class T>
void member(Number, std::string&, const T&, ...) {}

template <class T>
int list_tiling() {
  return tilings() += layout<T>() + ",", 0;
}

// What a pointer points to, if that is a struct.
template <class T>
auto target(T*, int) -> std::enable_if_t<std::is_class_v<T> && !std::is_constructible_v<double, T>, std::string> {
  return layout<std::remove_cv_t<T>>();
}
template <class T>
std::string target(const T&, long) {
  return "null";
}

template <class T>
T argument(const char* text, At at) {
  T* value = static_cast<T*>(calloc(1, sizeof(T)));
  if constexpr (std::is_pointer_v<T>) {
    if (!text || !strcmp(text, "null")) return nullptr;
    void* pointer = allocate(atoll(text), at);
    if (!pointer) exit(3);
    if (strchr(text, '?')) withhold(pointer);
    return (T)pointer;
  }
  for (size_t i = 0; text && i < sizeof(T); ++i) sscanf(text + 2 * i, "%2hhx", reinterpret_cast<uint8_t*>(value) + i);
  return *value;
}

template <class... Parameter>
int host(void (*kernel)(Parameter...), At at, int count, char** words) {
  const bool describes = count == 1;
  int next = 2;
  std::tuple<std::decay_t<Parameter>...> values{
      argument<std::decay_t<Parameter>>(describes ? nullptr : words[next++], at)...};
  if (describes) {
    std::string text;
    std::apply([&](auto... value) { ((text += "[" + layout<decltype(value)>() + "," + target(value, 0) + "],"), ...); },
               values);
    printf("\n[[%snull],[%snull]]\n", text.c_str(), tilings().c_str());
  }
  std::apply(kernel, values);
  return launch(at, describes ? 1 : atoll(words[1]));
}

}  // namespace ascendsim
