// From registers into UB. Each call also has its older name.
#pragma once

#include "loads.h"

namespace AscendC::Reg {

ASC_ENUM(StoreDist, DIST_NORM, DIST_NORM_B8, DIST_NORM_B16, DIST_NORM_B32, DIST_FIRST_ELEMENT_B8,
         DIST_FIRST_ELEMENT_B16, DIST_FIRST_ELEMENT_B32, DIST_PACK_B16, DIST_PACK_B32, DIST_PACK_B64, DIST_PACK4_B32,
         DIST_INTLV_B8, DIST_INTLV_B16, DIST_INTLV_B32)

#define ASC_ALIGNED_STORES(Name)                                                                              \
  template <class T = DefaultType, StoreDist dist = StoreDist::DIST_NORM, class U>                            \
  ASC_VOID(U)                                                                                                 \
  Name(T* pointer, const U& src, ASC_MASK mask, ASC_AT) {                                                     \
    ascendsim::trace("StoreAlign", at, dist, mask, pointer, src);                                             \
  }                                                                                                           \
  template <class T = DefaultType, StoreDist dist = StoreDist::DIST_NORM, class U>                            \
  ASC_VOID(U)                                                                                                 \
  Name(T* pointer, const U& src, AddrReg offset, ASC_MASK mask, ASC_AT) {                                     \
    ascendsim::trace("StoreAlign", at, dist, mask, offset.from(pointer), src);                                \
  }                                                                                                           \
  template <class T = DefaultType, PostLiteral post, StoreDist dist = StoreDist::DIST_NORM, class U>          \
  ASC_VOID(U)                                                                                                 \
  Name(T*& pointer, const U& src, int32_t step, ASC_MASK mask, ASC_AT) {                                      \
    ascendsim::trace("StoreAlign", at, dist, mask, ASC_STEPPED(step), src);                                   \
  }                                                                                                           \
  template <class T = DefaultType, StoreDist dist, class U>                                                   \
  ASC_VOID(U)                                                                                                 \
  Name(T* pointer, const U& even, const U& odd, ASC_MASK, ASC_AT) {                                           \
    ascendsim::trace("StoreAlign/pair", at, dist, pointer, even, odd);                                        \
  }                                                                                                           \
  template <class T = DefaultType, StoreDist dist, class U>                                                   \
  ASC_VOID(U)                                                                                                 \
  Name(T* pointer, const U& even, const U& odd, AddrReg offset, ASC_MASK, ASC_AT) {                           \
    ascendsim::trace("StoreAlign/pair", at, dist, offset.from(pointer), even, odd);                           \
  }                                                                                                           \
  template <class T = DefaultType, DataCopyMode, class U>                                                     \
  ASC_VOID(U)                                                                                                 \
  Name(T* pointer, const U& src, uint32_t blockStride, ASC_MASK mask, ASC_AT) {                               \
    ascendsim::trace("StoreAlign/blocks", at, mask, pointer, src, ascendsim::Count{blockStride});             \
  }                                                                                                           \
  template <class T = DefaultType, DataCopyMode mode, PostLiteral post, class U>                              \
  ASC_VOID(U)                                                                                                 \
  Name(T*& pointer, const U& src, uint32_t blockStride, uint32_t step, ASC_MASK mask, ASC_AT) {               \
    Name<T, mode>(ascendsim::stepped<post, true>(pointer, 32ll * int32_t(step)), src, blockStride, mask, at); \
  }                                                                                                           \
  template <class T, MaskDist dist = MaskDist::DIST_NORM>                                                     \
  void Name(T* pointer, ASC_MASK src, AddrReg offset = {}, ASC_AT) {                                          \
    ascendsim::trace("StoreAlign/mask", at, 1 + (dist == MaskDist::DIST_PACK), offset.from(pointer), src);    \
  }                                                                                                           \
  template <class T, PostLiteral post, MaskDist dist = MaskDist::DIST_NORM>                                   \
  void Name(T*& pointer, ASC_MASK src, int32_t bytes, ASC_AT) {                                               \
    Name<T, dist>(ascendsim::stepped<post>(pointer, bytes), src, {}, at);                                     \
  }

#define ASC_UNALIGNED_STORES(Name)                                                                                     \
  template <class T = DefaultType, ASC_UPDATES, class U>                                                               \
  ASC_VOID(U)                                                                                                          \
  Name(T*& pointer, const U& src, UnalignReg& kept, uint32_t count, ASC_AT) {                                          \
    ascendsim::trace("StoreUnAlign", at, ASC_STEPPED(count), src, kept, ascendsim::Count{int64_t(count * sizeof(T))}); \
  }                                                                                                                    \
  template <class T = DefaultType, ASC_UPDATES, class U>                                                               \
  ASC_VOID(U)                                                                                                          \
  Name(T* const& pointer, const U& src, UnalignReg& kept, AddrReg offset, ASC_AT) {                                    \
    ascendsim::trace("StoreUnAlign", at, offset.from(pointer), src, kept, ascendsim::Count{offset.step_bytes});        \
  }                                                                                                                    \
  template <class T = DefaultType, ASC_UPDATES, class U>                                                               \
  ASC_VOID(U)                                                                                                          \
  Name(T* pointer, const U& src, UnalignReg& kept, ASC_AT) {                                                           \
    ascendsim::trace("StoreUnAlign/squeezed", at, pointer, src, kept);                                                 \
  }                                                                                                                    \
  template <class T>                                                                                                   \
  void Name(T*& pointer, ASC_MASK src, UnalignReg&, ASC_AT) {                                                          \
    ascendsim::trace("StoreAlign/mask", at, sizeof(T), pointer, src);                                                  \
    pointer = (T*)((char*)pointer + 32 / sizeof(T));                                                                   \
  }                                                                                                                    \
  template <class T, ASC_UPDATES>                                                                                      \
  void Name##Post(T*& pointer, UnalignReg& kept, int32_t step, ASC_AT) {                                               \
    ASC_STEPPED(step), ascendsim::trace("StoreUnAlignPost", at, kept);                                                 \
  }                                                                                                                    \
  template <class T>                                                                                                   \
  void Name##Post(T*, UnalignReg& kept, AddrReg = {}, ASC_AT) {                                                        \
    ascendsim::trace("StoreUnAlignPost", at, kept);                                                                    \
  }

#define ASC_SCATTER(Name)                                                   \
  template <class T = DefaultType, class U = DefaultType, class S, class V> \
  ASC_VOID(S)                                                               \
  Name(T* pointer, const S& src, const V& index, ASC_MASK mask, ASC_AT) {   \
    ascendsim::trace("Scatter", at, mask, pointer, src, index);             \
  }

// clang-format off
ASC_ALIGNED_STORES(StoreAlign) ASC_ALIGNED_STORES(DataCopy)
ASC_UNALIGNED_STORES(StoreUnAlign) ASC_UNALIGNED_STORES(DataCopyUnAlign)
ASC_SCATTER(Scatter) ASC_SCATTER(DataCopyScatter)
    // clang-format on

    template <class T = DefaultType, class U>
    ASC_VOID(U)
    Store(T* pointer, const U& src, uint32_t count = 256 * U::parts / sizeof(T), ASC_AT) {
  UnalignReg kept;
  StoreUnAlign(pointer, src, kept, count, at);
  StoreUnAlignPost(pointer, kept, 0, at);
}

}  // namespace AscendC::Reg
