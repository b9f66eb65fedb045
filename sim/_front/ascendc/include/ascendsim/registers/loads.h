// From UB into registers. Each call also has its older name.
#pragma once

#include "types.h"

namespace ascendsim {

// The address of a move that then steps its pointer on. Without the update, a step of blocks comes first instead.
template <AscendC::Reg::PostLiteral post, bool steps_first = false, class T>
T* stepped(T*& pointer, int64_t bytes) {
  T *before = pointer, *after = (T*)((char*)pointer + bytes);
  if (post == AscendC::Reg::PostLiteral::POST_MODE_UPDATE) return pointer = after, before;
  return steps_first ? after : before;
}

}  // namespace ascendsim

#define ASC_STEPPED(step) ascendsim::stepped<post>(pointer, int64_t(step) * int64_t(sizeof(T)))
#define ASC_UPDATES PostLiteral post = PostLiteral::POST_MODE_UPDATE

namespace AscendC::Reg {

ASC_ENUM(LoadDist, DIST_NORM, DIST_BRC_B8, DIST_BRC_B16, DIST_BRC_B32, DIST_US_B8, DIST_US_B16, DIST_DS_B8, DIST_DS_B16,
         DIST_UNPACK_B8, DIST_UNPACK_B16, DIST_UNPACK_B32, DIST_UNPACK4_B8, DIST_BLK, DIST_E2B_B16, DIST_E2B_B32,
         DIST_DINTLV_B8, DIST_DINTLV_B16, DIST_DINTLV_B32)

#define ASC_ALIGNED_LOADS(Name)                                                                               \
  template <class T = DefaultType, LoadDist dist = LoadDist::DIST_NORM, class U>                              \
  ASC_VOID(U)                                                                                                 \
  Name(U& dst, T* pointer, AddrReg offset = {}, ASC_AT) {                                                     \
    ascendsim::trace("LoadAlign", at, dist, dst, offset.from(pointer));                                       \
  }                                                                                                           \
  template <class T = DefaultType, PostLiteral post, LoadDist dist = LoadDist::DIST_NORM, class U>            \
  ASC_VOID(U)                                                                                                 \
  Name(U& dst, T*& pointer, int32_t step, ASC_AT) {                                                           \
    ascendsim::trace("LoadAlign", at, dist, dst, ASC_STEPPED(step));                                          \
  }                                                                                                           \
  template <class T = DefaultType, LoadDist dist, class U>                                                    \
  ASC_VOID(U)                                                                                                 \
  Name(U& even, U& odd, T* pointer, AddrReg offset = {}, ASC_AT) {                                            \
    ascendsim::trace("LoadAlign/pair", at, dist, even, odd, offset.from(pointer));                            \
  }                                                                                                           \
  template <class T = DefaultType, PostLiteral post, LoadDist dist, class U>                                  \
  ASC_VOID(U)                                                                                                 \
  Name(U& even, U& odd, T*& pointer, int32_t step, ASC_AT) {                                                  \
    ascendsim::trace("LoadAlign/pair", at, dist, even, odd, ASC_STEPPED(step));                               \
  }                                                                                                           \
  template <class T = DefaultType, DataCopyMode, class U>                                                     \
  ASC_VOID(U)                                                                                                 \
  Name(U& dst, T* pointer, uint32_t blockStride, ASC_MASK mask, ASC_AT) {                                     \
    ascendsim::trace("LoadAlign/blocks", at, mask, dst, pointer, ascendsim::Count{blockStride});              \
  }                                                                                                           \
  template <class T = DefaultType, DataCopyMode mode, PostLiteral post, class U>                              \
  ASC_VOID(U)                                                                                                 \
  Name(U& dst, T*& pointer, uint32_t blockStride, uint32_t step, ASC_MASK mask, ASC_AT) {                     \
    Name<T, mode>(dst, ascendsim::stepped<post, true>(pointer, 32ll * int32_t(step)), blockStride, mask, at); \
  }                                                                                                           \
  template <class T, MaskDist dist = MaskDist::DIST_NORM>                                                     \
  void Name(MaskReg& dst, T* pointer, AddrReg offset = {}, ASC_AT) {                                          \
    ascendsim::trace("LoadAlign/mask", at, dist, dst, offset.from(pointer));                                  \
  }                                                                                                           \
  template <class T, PostLiteral post, MaskDist dist = MaskDist::DIST_NORM>                                   \
  void Name(MaskReg& dst, T*& pointer, int32_t bytes, ASC_AT) {                                               \
    ascendsim::trace("LoadAlign/mask", at, dist, dst, ascendsim::stepped<post>(pointer, bytes));              \
  }

#define ASC_UNALIGNED_LOADS(Name)                                                         \
  template <class T>                                                                      \
  void Name##Pre(UnalignReg& kept, T* pointer, AddrReg offset = {}, ASC_AT) {             \
    ascendsim::trace("LoadUnAlignPre", at, kept, offset.from(pointer));                   \
  }                                                                                       \
  template <class T = DefaultType, class U>                                               \
  ASC_VOID(U)                                                                             \
  Name(U& dst, UnalignReg& kept, T* pointer, AddrReg offset = {}, uint32_t = 0, ASC_AT) { \
    ascendsim::trace("LoadUnAlign", at, dst, kept, offset.from(pointer));                 \
  }                                                                                       \
  template <class T = DefaultType, ASC_UPDATES, class U>                                  \
  ASC_VOID(U)                                                                             \
  Name(U& dst, UnalignReg& kept, T*& pointer, uint32_t step, ASC_AT) {                    \
    ascendsim::trace("LoadUnAlign", at, dst, kept, ASC_STEPPED(step));                    \
  }

#define ASC_GATHERS(Name)                                                                 \
  template <class T0 = DefaultType, class T1, class T2 = DefaultType, class T3, class T4> \
  ASC_VOID(T3)                                                                            \
  Name(T3& dst, T1* pointer, const T4& index, ASC_MASK mask, ASC_AT) {                    \
    ascendsim::trace("Gather", at, ascendsim::Typed<T1>(), mask, dst, pointer, index);    \
  }                                                                                       \
  template <class T = DefaultType, class U, class S>                                      \
  ASC_VOID(U)                                                                             \
  Name##B(U& dst, T* pointer, const S& offsets, ASC_MASK mask, ASC_AT) {                  \
    ascendsim::trace("GatherB", at, mask, dst, pointer, offsets);                         \
  }

// clang-format off
ASC_ALIGNED_LOADS(LoadAlign) ASC_ALIGNED_LOADS(DataCopy)
ASC_UNALIGNED_LOADS(LoadUnAlign) ASC_UNALIGNED_LOADS(DataCopyUnAlign)
ASC_GATHERS(Gather) ASC_GATHERS(DataCopyGather)
    // clang-format on

    template <class T = DefaultType, class U>
    ASC_VOID(U)
    Load(U& dst, T* pointer, ASC_AT) {
  UnalignReg kept;
  LoadUnAlignPre(kept, pointer, {}, at);
  LoadUnAlign(dst, kept, pointer, {}, 0, at);
}

}  // namespace AscendC::Reg
