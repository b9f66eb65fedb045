// The host's runtime calls. A launch has ended when it returns, so streams have nothing to wait for.
#pragma once

#include "core/device_memory.h"
#include "core/unit.h"

using aclError = int;
using aclrtStream = void*;
using aclrtContext = void*;
using aclFloat16 = uint16_t;
constexpr aclError ACL_SUCCESS = 0, ACL_ERROR_NONE = 0, ACL_ERROR_INVALID_PARAM = 100000, ACL_ERROR_BAD_ALLOC = 200000;
enum aclrtMemMallocPolicy { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY };
enum aclrtMemcpyKind {
  ACL_MEMCPY_HOST_TO_HOST,
  ACL_MEMCPY_HOST_TO_DEVICE,
  ACL_MEMCPY_DEVICE_TO_HOST,
  ACL_MEMCPY_DEVICE_TO_DEVICE,
  ACL_MEMCPY_DEFAULT
};

inline aclError aclInit(const char*) { return ACL_SUCCESS; }
inline aclError aclFinalize() { return ACL_SUCCESS; }
inline aclError aclrtSetDevice(int32_t) { return ACL_SUCCESS; }
inline aclError aclrtResetDevice(int32_t) { return ACL_SUCCESS; }
inline aclError aclrtGetDevice(int32_t* device) { return *device = 0, ACL_SUCCESS; }
inline aclError aclrtGetDeviceCount(uint32_t* count) { return *count = 1, ACL_SUCCESS; }
inline aclError aclrtCreateContext(aclrtContext* context, int32_t) { return *context = context, ACL_SUCCESS; }
inline aclError aclrtSetCurrentContext(aclrtContext) { return ACL_SUCCESS; }
inline aclError aclrtDestroyContext(aclrtContext) { return ACL_SUCCESS; }
inline aclError aclrtCreateStream(aclrtStream* stream) { return *stream = stream, ACL_SUCCESS; }
inline aclError aclrtDestroyStream(aclrtStream) { return ACL_SUCCESS; }
inline aclError aclrtSynchronizeStream(aclrtStream) { return ACL_SUCCESS; }
inline aclError aclrtSynchronizeStreamWithTimeout(aclrtStream, int32_t) { return ACL_SUCCESS; }
inline aclError aclrtSynchronizeDevice() { return ACL_SUCCESS; }
enum aclrtLastErrLevel { ACL_RT_THREAD_LEVEL };
inline aclError aclrtGetLastError(aclrtLastErrLevel) { return ACL_SUCCESS; }
inline const char* aclGetRecentErrMsg() { return nullptr; }

inline aclError aclrtMalloc(void** pointer, size_t bytes, aclrtMemMallocPolicy, ASC_AT) {
  if (!bytes) return ACL_ERROR_INVALID_PARAM;
  return (*pointer = ascendsim::allocate(bytes, at)) ? ACL_SUCCESS : ACL_ERROR_BAD_ALLOC;
}
inline aclError aclrtFree(void* pointer) { return ascendsim::release(pointer) ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM; }
inline aclError aclrtMallocHost(void** pointer, size_t bytes) {
  // The real call hands out whole pages, so programs get away with a small overrun.
  return (*pointer = std::calloc(bytes / 4096 + 1, 4096)) ? ACL_SUCCESS : ACL_ERROR_BAD_ALLOC;
}
inline aclError aclrtFreeHost(void* pointer) { return std::free(pointer), ACL_SUCCESS; }

inline aclError aclrtMemcpy(void* dst, size_t dstMax, const void* src, size_t count, aclrtMemcpyKind, ASC_AT) {
  if (count > dstMax || !dst || !src) return ACL_ERROR_INVALID_PARAM;
  ascendsim::host_access("aclrtMemcpy", src, count, false, at);
  ascendsim::host_access("aclrtMemcpy", dst, count, true, at);
  return std::memmove(dst, src, count), ACL_SUCCESS;
}
inline aclError aclrtMemcpyAsync(void* dst, size_t dstMax, const void* src, size_t count, aclrtMemcpyKind kind,
                                 aclrtStream, ASC_AT) {
  return aclrtMemcpy(dst, dstMax, src, count, kind, at);
}
inline aclError aclrtMemset(void* dst, size_t dstMax, int32_t value, size_t count, ASC_AT) {
  if (count > dstMax || !dst) return ACL_ERROR_INVALID_PARAM;
  ascendsim::host_access("aclrtMemset", dst, count, true, at);
  return std::memset(dst, value, count), ACL_SUCCESS;
}
inline aclError aclrtMemsetAsync(void* dst, size_t dstMax, int32_t value, size_t count, aclrtStream, ASC_AT) {
  return aclrtMemset(dst, dstMax, value, count, at);
}

inline aclFloat16 aclFloatToFloat16(float value) { return ascendsim::encode_float(value, 5, 10, true); }
inline float aclFloat16ToFloat(aclFloat16 bits) { return ascendsim::decode_float(bits, 5, 10, true); }

// The older ways to launch.
#define ACLRT_LAUNCH_KERNEL(name)                                                                         \
  [](int64_t blocks, aclrtStream, auto... arguments) {                                                    \
    return ::ascendsim::call_loosely(name, arguments...), ::ascendsim::launch(::ascendsim::At(), blocks); \
  }
#define ICPU_RUN_KF(name, blocks, ...) (name(__VA_ARGS__), ::ascendsim::launch(::ascendsim::At(), blocks))

namespace ascendsim {

// The generated launchers take any pointer for a pointer, and a struct by its address.
template <class Parameter, class T>
Parameter loosely(T argument) {
  if constexpr (std::is_class_v<Parameter> && std::is_pointer_v<T>) {
    return *(Parameter*)argument;
  } else {
    return (Parameter)argument;
  }
}
template <class... Parameter, class... T>
void call_loosely(void (*kernel)(Parameter...), T... arguments) {
  kernel(loosely<Parameter>(arguments)...);
}

}  // namespace ascendsim

enum class KernelMode { MIX_MODE, AIC_MODE, AIV_MODE, MIX_AIC_1_1 };

namespace AscendC {

inline void* GmAlloc(size_t bytes, ASC_AT) {
  void* pointer = ascendsim::allocate(bytes, at);
  ascendsim::host_access("GmAlloc", pointer, bytes, true, at);  // the host will write it unseen
  return pointer;
}
inline void GmFree(void* pointer) { ascendsim::release(pointer); }
inline void SetKernelMode(KernelMode) {}

}  // namespace AscendC

namespace platform_ascendc {

enum class CoreMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM };

struct PlatformAscendC {
  uint32_t GetCoreNumAic() const { return ascendsim::device_value("cube_cores"); }
  uint32_t GetCoreNumAiv() const { return 2 * GetCoreNumAic(); }
  uint32_t GetCoreNum() const { return GetCoreNumAiv(); }
  uint32_t GetLibApiWorkSpaceSize() const { return 16 << 20; }
  void GetCoreMemSize(CoreMemType memory, uint64_t& bytes) const {
    const char* keys[] = {"l0a_bytes", "l0b_bytes", "l0c_bytes", "l1_bytes", "l2_bytes", "ub_bytes", "hbm_bytes"};
    bytes = ascendsim::device_value(keys[int(memory)]);
  }
};

struct PlatformAscendCManager {
  static PlatformAscendC* GetInstance(const char* = nullptr) {
    static PlatformAscendC platform;
    return &platform;
  }
};

}  // namespace platform_ascendc
