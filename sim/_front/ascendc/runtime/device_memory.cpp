// Each allocation is a part of one file that the simulator maps too, with a wide gap of no access on either side.
#include <sys/mman.h>
#include <unistd.h>

#include <map>

#include "runtime.h"

namespace ascendsim {
namespace {

constexpr size_t GAP_BYTES = 64 << 20, PAGE_BYTES = 1 << 16;
size_t file_bytes, live_bytes;

// By the end of the gap after each.
std::map<uintptr_t, int>& by_end() {
  static std::map<uintptr_t, int> ends;
  return ends;
}

size_t mapped_bytes(size_t bytes) { return (bytes + 64) / PAGE_BYTES * PAGE_BYTES + PAGE_BYTES; }

bool map(const Allocation& allocation, int sharing) {
  return mmap(allocation.start, mapped_bytes(allocation.bytes), PROT_READ | PROT_WRITE, sharing | MAP_FIXED,
              device_value("memory"), allocation.file_offset) != MAP_FAILED;
}

}  // namespace

std::vector<Allocation>& allocations() {
  static std::vector<Allocation> all;
  return all;
}

int allocation_of(const volatile void* pointer) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(pointer);
  const auto next = by_end().upper_bound(address);
  if (next == by_end().end()) return -1;
  return address + GAP_BYTES >= reinterpret_cast<uintptr_t>(allocations()[next->second].start) ? next->second : -1;
}

void* allocate(size_t bytes, At at) {
  last_line = at;
  if (bytes > device_value("hbm_bytes") - live_bytes) return nullptr;
  const size_t size = mapped_bytes(bytes);
  void* range = mmap(nullptr, size + 2 * GAP_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (range == MAP_FAILED) return nullptr;
  const Allocation allocation{static_cast<char*>(range) + GAP_BYTES, bytes, file_bytes, at, false, false};
  if (ftruncate(device_value("memory"), file_bytes + size) || !map(allocation, MAP_SHARED)) return nullptr;
  file_bytes += size, live_bytes += bytes;
  by_end()[reinterpret_cast<uintptr_t>(allocation.start) + size + GAP_BYTES] = allocations().size();
  allocations().push_back(allocation);
  return allocation.start;
}

bool release(void* pointer) {
  const int number = allocation_of(pointer);
  if (number < 0) return false;
  Allocation& allocation = allocations()[number];
  if (allocation.start != pointer || allocation.freed) return false;
  allocation.freed = true, live_bytes -= allocation.bytes;
#ifdef MADV_REMOVE
  madvise(pointer, mapped_bytes(allocation.bytes), MADV_REMOVE);
#endif
  // The addresses stay taken, so that a later use of them can be explained.
  mmap(pointer, mapped_bytes(allocation.bytes), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1,
       0);
  return true;
}

void withhold(void* pointer) {
  Allocation& allocation = allocations()[allocation_of(pointer)];
  allocation.withheld = true;
  mprotect(pointer, mapped_bytes(allocation.bytes), PROT_NONE);
}

void host_access(const char* call, const void* pointer, size_t bytes, bool writes, At at) {
  last_line = at;
  const int number = allocation_of(pointer);
  if (number < 0 || !bytes) return;
  Allocation& allocation = allocations()[number];
  const int64_t offset = static_cast<const char*>(pointer) - allocation.start;
  const std::string what = std::string(call) + (writes ? " writes" : " reads");
  const std::string which = "the device memory allocated at line " + std::to_string(allocation.at.line);
  if (allocation.freed) fault("out-of-bounds", at, what + " " + which + ", which has been freed");
  if (offset < 0 || offset + bytes > (allocation.bytes + 31) / 32 * 32) {
    fault("out-of-bounds", at,
          what + " bytes " + std::to_string(offset) + " to " + std::to_string(offset + bytes) + " of " + which +
              ", but it has " + std::to_string(allocation.bytes) + ". Check the sizes");
  }
  allocation.written |= writes;
}

void detach_device_memory() {
  for (const Allocation& allocation : allocations()) {
    if (!allocation.freed && !allocation.withheld) map(allocation, MAP_PRIVATE);
  }
}

}  // namespace ascendsim
