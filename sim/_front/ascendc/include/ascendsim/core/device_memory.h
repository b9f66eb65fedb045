// Device memory, which the simulator maps too.
#pragma once

#include "record.h"

namespace ascendsim {

void* allocate(size_t bytes, At at);  // null if the device has no room
bool release(void* pointer);
// For an allocation that has no values: a plain pointer into it faults.
void withhold(void* pointer);
// Before the host reads or writes memory that may be the device's. Ends the program if it runs out of its allocation.
void host_access(const char* call, const void* pointer, size_t bytes, bool writes, At at);

}  // namespace ascendsim
