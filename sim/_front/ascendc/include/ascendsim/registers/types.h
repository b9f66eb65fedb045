// The registers, and how the arguments of an instruction reach its trace.
#pragma once

namespace ascendsim {

// Arguments that may differ from one execution of an instruction to the next, beside pointers and `Scalar`s.
struct Count {
  int64_t value;
};
struct Register {};
// The element types of registers are not stored, since kernels cast one kind of register to another.
template <class T>
struct Typed {};

template <class T>
void put_step(const T& value) {
  if constexpr (std::is_base_of_v<Register, T>) {
    trace_register(&value, Element<typename T::ActualT>::name, T::parts);
  } else if constexpr (std::is_pointer_v<T>) {
    trace_pointer(value);
  } else if constexpr (std::is_enum_v<T>) {
    trace_enum(ascendsim_names(value), int64_t(value));
  } else {
    trace_constant(value);
  }
}
inline void put_step(Count count) { trace_count(count.value); }
inline void put_step(const Scalar& value) { trace_scalar(value); }
template <class T>
void put_step(Typed<T>) {
  trace_type(Element<T>::name);
}

template <class... T>
void trace(const char* name, At at, const T&... arguments) {
  begin_step(name, at);
  (put_step(arguments), ...);
}

// The return type of a call that is only for vector registers.
template <class U>
using ForVectors = typename U::IsVector;

}  // namespace ascendsim

namespace AscendC {

enum class SpecialPurposeReg { AR };

namespace Reg {

using AscendC::CMPMODE;
using AscendC::ReduceType;
using AscendC::RoundMode;
using AscendC::SpecialPurposeReg;

ASC_ENUM(MaskMergeMode, UNKNOWN, MERGING, ZEROING)
ASC_ENUM(HighLowPart, LOWEST, HIGHEST)
ASC_ENUM(RegLayout, ZERO, ONE, TWO, THREE, UNKNOWN)
ASC_ENUM(MaskDist, DIST_NORM, DIST_US, DIST_DS, DIST_PACK)
enum class PostLiteral { POST_MODE_NORMAL, POST_MODE_UPDATE };
enum class DataCopyMode { DATA_BLOCK_COPY };

struct DefaultType {};
struct RegTrait {
  int REG_NUM = 1;
};
inline constexpr RegTrait RegTraitNumOne{1}, RegTraitNumTwo{2};

// An operator cannot be given its line.
#define ASC_COPIES(Name)                                                          \
  Name() = default;                                                               \
  Name(const Name& other, ASC_AT) { ascendsim::trace("copy", at, *this, other); } \
  Name& operator=(const Name& other) { return ascendsim::trace("copy", ascendsim::At("", 0), *this, other), *this; }

template <class T, const RegTrait& regTrait = RegTraitNumOne>
struct RegTensor : ascendsim::Register {
  using ActualT = T;
  using IsVector = void;
  static constexpr RegTrait trait = regTrait;
  static constexpr int parts = regTrait.REG_NUM, REG_NUM = parts;
  ASC_COPIES(RegTensor)

 private:
  char own_address_;
};

struct MaskReg : ascendsim::Register {
  using ActualT = uint8_t;
  static constexpr int parts = 0;
  ASC_COPIES(MaskReg)

 private:
  char own_address_;
};

// The bytes that an unaligned move keeps for the next one.
struct UnalignReg : ascendsim::Register {
  using ActualT = uint8_t;
  static constexpr int parts = 1;

 private:
  char own_address_;
};
using UnalignRegForLoad = UnalignReg;
using UnalignRegForStore = UnalignReg;

struct AddrReg {
  int64_t bytes = 0, step_bytes = 0;  // the step is that of the innermost loop
  template <class T>
  T* from(T* pointer) const {
    return (T*)((char*)pointer + bytes);
  }
};

template <class T>
AddrReg CreateAddrReg(uint16_t index0, uint32_t stride0) {
  return {int64_t(index0 * sizeof(T) * int32_t(stride0)), int64_t(sizeof(T) * stride0)};
}
template <class T, class... Inner>
AddrReg CreateAddrReg(uint16_t index0, uint32_t stride0, uint16_t index1, uint32_t stride1, Inner... inner) {
  static_assert(sizeof...(inner) <= 4, "an AddrReg follows at most four loops");
  AddrReg offset = CreateAddrReg<T>(index1, stride1, inner...);
  return offset.bytes += CreateAddrReg<T>(index0, stride0).bytes, offset;
}

ASC_ENUM(MemType, VEC_STORE, VEC_LOAD, SCALAR_STORE, SCALAR_LOAD, VEC_ALL, SCALAR_ALL)
template <MemType src, MemType dst>
void LocalMemBar(ASC_AT) {
  const bool to_scalars = dst == MemType::SCALAR_LOAD || dst == MemType::SCALAR_STORE || dst == MemType::SCALAR_ALL;
  ascendsim::trace(to_scalars ? "LocalMemBar/to scalars" : "LocalMemBar", at, src, dst);
}

template <SpecialPurposeReg>
void ClearSpr(ASC_AT) {
  ascendsim::trace("ClearSpr", at);
}

}  // namespace Reg

using Reg::ClearSpr;
template <SpecialPurposeReg>
int64_t GetSpr(ASC_AT) {
  return ascendsim::read<int64_t>("GetSpr", at, LocalTensor<uint8_t>(ascendsim::last_traced_tensor(at)));
}

}  // namespace AscendC

#define ASC_MASK const ::AscendC::Reg::MaskReg&
#define ASC_MODE MaskMergeMode mode = MaskMergeMode::ZEROING
#define ASC_VOID(U) ::ascendsim::ForVectors<U>
