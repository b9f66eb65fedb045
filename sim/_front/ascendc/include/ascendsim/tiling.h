// How the kernel of an operator project gets its tiling data and its tiling key.
#pragma once

#include "core/record.h"

namespace ascendsim {

// A launch from Python lists the structs that a kernel takes from GM. python/host.cpp defines this.
template <class T>
int list_tiling();
template <class T>
inline const int tiling_is_listed = list_tiling<T>();

template <class T>
T tiling_at(const void* pointer) {
#ifdef ASC_FROM_PYTHON
  (void)tiling_is_listed<T>;
#endif
  T data;
  __builtin_memcpy(static_cast<void*>(&data), pointer, sizeof data);
  return data;
}

inline uint64_t tiling_key;

}  // namespace ascendsim

#ifndef TILING_KEY_VAR
#define TILING_KEY_VAR ::ascendsim::tiling_key
#endif
#define ICPU_SET_TILING_KEY(key) (::ascendsim::tiling_key = (key))
#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))

// From Python, python/project.py puts the project's struct in the place of `AscTilingData`.
#define REGISTER_TILING_DEFAULT(...) using AscRegisteredTiling = __VA_ARGS__
#define REGISTER_TILING_FOR_TILINGKEY(keys, ...) static_assert(sizeof(__VA_ARGS__))
#ifndef ASC_FROM_PYTHON
#define AscTilingData AscRegisteredTiling
#endif
#define GET_TILING_DATA_WITH_STRUCT(Type, name, pointer) Type name = ::ascendsim::tiling_at<Type>(pointer)
#define GET_TILING_DATA(name, pointer) GET_TILING_DATA_WITH_STRUCT(AscTilingData, name, pointer)
#define GET_TILING_DATA_MEMBER(Type, member, name, pointer) auto name = ::ascendsim::tiling_at<Type>(pointer).member
#define GET_TILING_DATA_PTR_WITH_STRUCT(Type, name, pointer) \
  GET_TILING_DATA_WITH_STRUCT(Type, name##_copy, pointer);   \
  const Type* name = &name##_copy
