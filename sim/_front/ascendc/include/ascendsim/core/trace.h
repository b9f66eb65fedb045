// How a register function is recorded: all that one call executes becomes a trace, and equal traces are sent once.
// `trace("Name", at, arguments...)` reaches the Python function marked `@instruction("Name")`.
#pragma once

#include "memory.h"

namespace ascendsim {

// While one lives, register instructions belong to the same call. The outermost gives the line.
struct RegisterScope {
  explicit RegisterScope(const char* name, ASC_AT);
  RegisterScope(const RegisterScope&) = delete;
  ~RegisterScope();
  explicit operator bool() const { return true; }
};

void begin_step(const char* name, At at);
// What makes the instruction. A register is known by its address, so it is the same one in each pass of a loop.
void trace_register(const void* address, const char* type, int parts);
void trace_constant(int64_t value);
void trace_enum(const char* names, int64_t value);
void trace_type(const char* name);
// What may differ from one execution of it to the next.
void trace_pointer(const volatile void* pointer);
void trace_count(int64_t value);
void trace_scalar(const Scalar& value);

// The tensor that the unit's register functions touched last.
Local last_traced_tensor(At at);

}  // namespace ascendsim
