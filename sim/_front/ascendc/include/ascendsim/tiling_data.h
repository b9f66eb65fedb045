// How a host declares its tiling data. Fields lie in order, each at its natural alignment.
#pragma once

#define BEGIN_TILING_DATA_DEF(Name)                                                                \
  struct Name {                                                                                    \
    size_t GetDataSize() const { return (sizeof(Name) + 7) / 8 * 8; }                              \
    void SaveToBuffer(void* buffer, size_t bytes) const {                                          \
      memcpy(buffer, static_cast<const void*>(this), bytes < sizeof(Name) ? bytes : sizeof(Name)); \
    }
#define TILING_DATA_FIELD_DEF(Type, name)       \
  Type name{};                                  \
  void set_##name(Type value) { name = value; } \
  Type get_##name() const { return name; }
#define TILING_DATA_FIELD_DEF_ARR(Type, length, name)                        \
  Type name[length]{};                                                       \
  void set_##name(const Type* values) { memcpy(name, values, sizeof name); } \
  Type* get_##name() { return name; }
#define TILING_DATA_FIELD_DEF_STRUCT(Type, name) Type name{};
#define END_TILING_DATA_DEF }
#define REGISTER_TILING_DATA_CLASS(...)

template <class = void>
int memcpy_s(void* target, size_t room, const void* source, size_t bytes) {
  return bytes > room ? ERANGE : (memcpy(target, source, bytes), 0);
}
template <class = void>
int memset_s(void* target, size_t room, int value, size_t bytes) {
  return bytes > room ? ERANGE : (memset(target, value, bytes), 0);
}
#ifndef EOK
#define EOK 0
#endif
