// What the examples' main() functions share.
#pragma once

#include <cstdio>
#include <vector>

#include "acl/acl.h"

// Small whole numbers, so that every sum is exact.
inline std::vector<float> SmallNumbers(int count, int step) {
  std::vector<float> values(count);
  for (int i = 0; i < count; ++i) values[i] = i * step % 17 - 8;
  return values;
}

template <class T>
GM_ADDR ToDevice(const std::vector<float>& values) {
  const std::vector<T> typed(values.begin(), values.end());
  const size_t bytes = typed.size() * sizeof(T);
  void* device = nullptr;
  aclrtMalloc(&device, bytes, ACL_MEM_MALLOC_HUGE_FIRST);
  aclrtMemcpy(device, bytes, typed.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE);
  return static_cast<GM_ADDR>(device);
}

inline GM_ADDR Floats(int count) {
  void* device = nullptr;
  aclrtMalloc(&device, count * sizeof(float), ACL_MEM_MALLOC_HUGE_FIRST);
  return static_cast<GM_ADDR>(device);
}

// Adds a times the transpose of b to c. Both have rows of k.
inline void AddProduct(std::vector<float>& c, const std::vector<float>& a, const std::vector<float>& b, int k) {
  const size_t n = b.size() / k;
  for (size_t i = 0; i < c.size(); ++i) {
    const float *row = &a[i / n * k], *column = &b[i % n * k];
    float sum = c[i];
    for (int p = 0; p < k; ++p) sum += row[p] * column[p];
    c[i] = sum;
  }
}

// The program's exit status.
inline int Check(GM_ADDR device, const std::vector<float>& expected) {
  std::vector<float> got(expected.size());
  const size_t bytes = got.size() * sizeof(float);
  aclrtSynchronizeDevice();
  aclrtMemcpy(got.data(), bytes, device, bytes, ACL_MEMCPY_DEVICE_TO_HOST);
  std::puts(got == expected ? "right" : "WRONG");
  return got != expected;
}
