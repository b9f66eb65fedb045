// Launches, and the unit that is running.
#pragma once

#include <typeinfo>

#include "record.h"

namespace ascendsim {

struct Block {
  int64_t index, count;
  int sub_block, ratio;
  bool on_cube;
};
extern Block block;
bool in_kernel();
void print_from_kernel(const char* text);
extern uint8_t* system_workspace;

// One `T` for each block of each unit, made on first use.
void*& state_slot(const void* key);
template <class T>
T& unit_state() {
  static char key;
  void*& slot = state_slot(&key);
  return *static_cast<T*>(slot ? slot : slot = new T());
}

// Whether the read that is about to be made would be made again and again for as long as GM kept its first contents.
// That takes a read which skips the data cache, or a unit which has cleaned it.
bool polls(const void* address, bool uncached, At at);
struct DataCache {
  bool cleaned;
};

// A key of the device, such as "ub_bytes".
int64_t device_value(const char* key);

struct Kernel {
  const char* name;
  At at;
  int cubes, vecs;  // units for each block
  const char* parameters;
};
using Runner = void (*)(const void* body);

void prepare_launch(const Kernel& kernel, const char* key, void* body, void (*drop)(void*));
void name_argument(const volatile void* pointer);
// A file that is built once for each side registers each kernel twice.
int register_kernel(const char* key, Runner run, bool for_cube);
// Runs the kernel that was last called.
int launch(At at, int64_t blocks, ...);

#ifdef __DAV_CUBE__
#define ASC_CUBE_BUILD true
#else
#define ASC_CUBE_BUILD false
#endif

template <class Body, bool for_cube>
struct Registered {
  static void run(const void* body) { Body (*static_cast<const Body*>(body))(); }
  static inline const int done = register_kernel(typeid(Body).name(), run, for_cube);
};

template <class T>
void pass_argument(const T& value) {
  if constexpr (std::is_pointer_v<T>) {
    name_argument(value);
  } else {
    name_argument(nullptr);
  }
}

// The body of a `__global__` function is rewritten into a call of this. `body` holds copies of the arguments.
template <class Body, class... T>
void enter(const Kernel& kernel, Body body, const T&... arguments) {
  if (in_kernel()) return body();
  (void)Registered<Body, ASC_CUBE_BUILD>::done;
  prepare_launch(kernel, typeid(Body).name(), new Body(body), [](void* old) { delete static_cast<Body*>(old); });
  (pass_argument(arguments), ...);
}

}  // namespace ascendsim
