// Tensors, and the static style's allocator.
#pragma once

#include "core/memory.h"
#include "core/unit.h"

namespace ascendsim {

namespace mm {
struct Data;
}

template <class T>
constexpr int64_t bytes_of(int64_t count) {
  return count * Element<T>::bits / 8;
}

// An index, with the user's line, for the operators that cannot take `ASC_AT`.
struct Index {
  int64_t value;
  At at;
  template <class T>
  Index(const T& value, ASC_AT) : value(value), at(at) {}
};

template <class T>
uint64_t bits_of(T value) {
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  return bits;
}

// What `tensor(i)` gives.
template <class Tensor, class T>
struct Reference {
  Tensor tensor;
  At at;
  operator T() const { return tensor.GetValue(0, at); }
  const Reference& operator=(T value) const { return tensor.SetValue(0, value, at), *this; }
  const Reference& operator=(const Reference& other) const { return *this = T(other); }
  const Reference& operator+=(T value) const { return *this = T(T(*this) + value); }
  const Reference& operator-=(T value) const { return *this = T(T(*this) - value); }
  const Reference& operator*=(T value) const { return *this = T(T(*this) * value); }
  const Reference& operator/=(T value) const { return *this = T(T(*this) / value); }
};

}  // namespace ascendsim

namespace AscendC {

enum class CacheMode { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL, CACHE_MODE_LAST, CACHE_MODE_PERSISTENT = 4 };
enum class CacheRwMode { READ = 1, WRITE, RW };
enum class DataFormat : uint8_t { ND, NZ, NCHW, NC1HWC0, NHWC };

struct ShapeInfo {
  uint8_t shapeDim = 0, originalShapeDim = 0;
  uint32_t shape[8] = {}, originalShape[8] = {};
  DataFormat dataFormat = DataFormat::ND;

  ShapeInfo() = default;
  ShapeInfo(uint8_t dims, const uint32_t sizes[], DataFormat format = DataFormat::ND)
      : ShapeInfo(dims, sizes, dims, sizes, format) {}
  ShapeInfo(uint8_t dims, const uint32_t sizes[], uint8_t originalDims, const uint32_t originalSizes[],
            DataFormat format = DataFormat::ND)
      : shapeDim(dims), originalShapeDim(originalDims), dataFormat(format) {
    std::copy_n(sizes, dims < 8 ? dims : 8, shape);
    std::copy_n(originalSizes, originalDims < 8 ? originalDims : 8, originalShape);
  }
};

inline int GetShapeSize(const ShapeInfo& info) {
  int size = info.shapeDim > 0;
  for (int i = 0; i < info.shapeDim; ++i) size *= info.shape[i];
  return size;
}

template <class T>
class GlobalTensor {
 public:
  using PrimType = T;

  void SetGlobalBuffer(T* buffer, uint64_t count = 0) { base_ = pointer_ = buffer, count_ = count; }
  GlobalTensor operator[](uint64_t offset) const {
    GlobalTensor view = *this;
    view.pointer_ = GetPhyAddr(offset);
    view.count_ -= offset < count_ ? offset : count_;
    return view;
  }
  template <class U>
  GlobalTensor<U> ReinterpretCast() const {
    GlobalTensor<U> view;
    view.base_ = (U*)base_, view.pointer_ = (U*)pointer_, view.bypass_ = bypass_;
    view.count_ = count_ * ascendsim::Element<T>::bits / ascendsim::Element<U>::bits;
    return view;
  }

  std::remove_const_t<T> GetValue(uint64_t offset, ASC_AT) const {
    return ascendsim::read<std::remove_const_t<T>>("GetValue", at, (*this)[offset],
                                                   ascendsim::polls(GetPhyAddr(offset), false, at));
  }
  void SetValue(uint64_t offset, T value, ASC_AT) const {
    ascendsim::record("SetValue", at, (*this)[offset], ascendsim::Scalar(ascendsim::bits_of(value)));
  }
  ascendsim::Reference<GlobalTensor, T> operator()(ascendsim::Index i) const { return {(*this)[i.value], i.at}; }

  T* GetPhyAddr(uint64_t offset = 0) const { return (T*)((uintptr_t)pointer_ + ascendsim::bytes_of<T>(offset)); }
  uint64_t GetSize() const { return count_; }
  void SetShapeInfo(const ShapeInfo& shape) { shape_ = shape; }
  ShapeInfo GetShapeInfo() const { return shape_; }
  template <CacheRwMode = CacheRwMode::RW>
  void SetL2CacheHint(CacheMode mode) {
    bypass_ = mode == CacheMode::CACHE_MODE_DISABLE;
  }

  void ascendsim_put() const { ascendsim::put_global(base_, pointer_, ascendsim::Element<T>::name, bypass_); }

 private:
  template <class>
  friend class GlobalTensor;
  friend struct ascendsim::mm::Data;
  T *base_ = nullptr, *pointer_ = nullptr;
  uint64_t count_ = 0;
  bool bypass_ = false;
  ShapeInfo shape_;
};

template <class T>
class LocalTensor {
 public:
  using PrimType = T;
  ascendsim::Local local;

  LocalTensor() = default;
  explicit LocalTensor(const ascendsim::Local& local) : local(local) {}
  LocalTensor(TPosition position, uint32_t address, uint32_t count, ASC_AT)
      : local(ascendsim::declare(position, address, ascendsim::bytes_of<T>(count), 0, at)) {}

  LocalTensor operator[](uint32_t offset) const {
    LocalTensor view = *this;
    const int64_t bytes = ascendsim::bytes_of<T>(static_cast<int32_t>(offset));
    view.local.address += bytes, view.local.bytes -= bytes;
    return view;
  }
  template <class U>
  LocalTensor<U> ReinterpretCast() const {
    return LocalTensor<U>(local);
  }

  template <class Expression, class = decltype(&Expression::template ascendsim_assign<T>)>
  void operator=(const Expression& expression) const {
    expression.template ascendsim_assign<T>(*this);
  }

  T GetValue(uint32_t offset, ASC_AT) const { return ascendsim::read<T>("GetValue", at, (*this)[offset]); }
  template <class S>
  void SetValue(uint32_t offset, S value, ASC_AT) const {
    ascendsim::record("SetValue", at, (*this)[offset], ascendsim::Scalar(ascendsim::bits_of(static_cast<T>(value))));
  }
  ascendsim::Reference<LocalTensor, T> operator()(ascendsim::Index i) const { return {(*this)[i.value], i.at}; }

  uint64_t GetPhyAddr(uint32_t offset = 0) const { return ascendsim::pointer_to((*this)[offset].local); }
  uint32_t GetSize() const { return local.bytes * 8 / ascendsim::Element<T>::bits; }
  void SetSize(uint32_t count) { local.bytes = ascendsim::bytes_of<T>(count); }
  uint32_t GetLength() const { return local.bytes; }
  void SetBufferLen(uint32_t bytes) { local.bytes = bytes; }
  int32_t GetPosition() const { return static_cast<int32_t>(local.position); }
  void SetUserTag(int32_t tag) { (local.slot ? local.slot->tag : tag_) = tag; }
  int32_t GetUserTag() const { return local.slot ? local.slot->tag : tag_; }
  void SetShapeInfo(const ShapeInfo& shape) { shape_ = shape; }
  ShapeInfo GetShapeInfo() const { return shape_; }
  template <class U>
  void SetAddrWithOffset(const LocalTensor<U>& other, uint32_t offset) {
    local = other[offset].local;
  }

  void ascendsim_put() const { ascendsim::put_local(local, ascendsim::Element<T>::name); }

 private:
  int32_t tag_ = 0;
  ShapeInfo shape_;
};

// A list of tensors in GM: the offset of the pointers, then a word of rank and index and the sizes for each, then
// those.
class ListTensorDesc {
 public:
  ListTensorDesc(void* data = nullptr, uint32_t = -1, uint32_t = -1) { Init(data); }
  void Init(void* data, uint32_t = -1, uint32_t = -1) { words_ = static_cast<uint64_t*>(data); }
  template <class T>
  T* GetDataPtr(uint32_t index) const {
    return reinterpret_cast<T*>(words_[words_[0] / 8 + index]);
  }
  uint32_t GetSize() const { return (words_[0] / 8 - 1) / (1 + std::max<uint32_t>(words_[1], 1)); }

 private:
  uint64_t* words_;
};

template <Hardware memory = Hardware::UB>
class LocalMemAllocator {
 public:
  template <TPosition position, class T>
  LocalTensor<T> Alloc(uint32_t count, ASC_AT) {
    LocalTensor<T> tensor(position, next_, count, at);
    next_ += (tensor.GetLength() + 31) / 32 * 32;
    return tensor;
  }
  template <TPosition position, class T, uint32_t count>
  LocalTensor<T> Alloc(ASC_AT) {
    return Alloc<position, T>(count, at);
  }
  template <class T>
  LocalTensor<T> Alloc(uint32_t count, ASC_AT) {
    return Alloc<positions_[int(memory)], T>(count, at);
  }
  template <class T, uint32_t count>
  LocalTensor<T> Alloc(ASC_AT) {
    return Alloc<T>(count, at);
  }
  uint32_t GetCurAddr() const { return next_; }

 private:
  static constexpr TPosition positions_[] = {TPosition::GM, TPosition::VECCALC, TPosition::A1, TPosition::A2,
                                             TPosition::B2, TPosition::CO1,     TPosition::C2, TPosition::C2PIPE2GM};
  uint32_t next_ = 0;
};

}  // namespace AscendC

namespace ascendsim {

// A call's tensor parameters.
template <class T>
using L = const AscendC::LocalTensor<T>&;
template <class T>
using G = const AscendC::GlobalTensor<T>&;

template <class T>
AscendC::GlobalTensor<T> global_at(T* pointer) {
  AscendC::GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer(pointer);
  return tensor;
}

}  // namespace ascendsim
