// Making and combining mask registers.
#pragma once

#include "types.h"

namespace AscendC::Reg {

ASC_ENUM(MaskPattern, ALL, VL1, VL2, VL3, VL4, VL8, VL16, VL32, VL64, VL128, M3, M4, H, Q, ALLF = 15)

template <class T, MaskPattern pattern = MaskPattern::ALL, const RegTrait& trait = RegTraitNumOne>
MaskReg CreateMask(ASC_AT) {
  MaskReg mask;
  ascendsim::trace("CreateMask", at, pattern, sizeof(T) / trait.REG_NUM, mask);
  return mask;
}

template <class T, const RegTrait& trait = RegTraitNumOne>
MaskReg UpdateMask(uint32_t& left, ASC_AT) {
  const uint32_t size = sizeof(T) / trait.REG_NUM, count = left < 256 / size ? left : 256 / size;
  left -= count;
  MaskReg mask;
  ascendsim::trace("UpdateMask", at, size, mask, ascendsim::Count{count});
  return mask;
}

template <class T>
MaskReg MoveMask(ASC_AT) {
  MaskReg mask;
  ascendsim::trace("MoveMask", at, sizeof(T), mask);
  return mask;
}

template <class T = DefaultType, int16_t part, class U>
ASC_VOID(U)
MaskGenWithRegTensor(MaskReg& dst, const U& src, ASC_AT) {
  static_assert(0 <= part && part < 8 * sizeof(typename U::ActualT), "the register has no such part");
  ascendsim::trace("MaskGenWithRegTensor", at, part, dst, src);
}

template <class T = DefaultType, CMPMODE test = CMPMODE::EQ, class U>
ASC_VOID(U)
Compare(MaskReg& dst, const U& src0, const U& src1, ASC_MASK mask, ASC_AT) {
  ascendsim::trace("Compare", at, test, mask, dst, src0, src1);
}

#define ASC_COMPARES(Name)                                                        \
  template <class T = DefaultType, CMPMODE test = CMPMODE::EQ, class U, class S>  \
  ASC_VOID(U)                                                                     \
  Name(MaskReg& dst, const U& src, S scalar, ASC_MASK mask, ASC_AT) {             \
    ascendsim::trace(#Name, at, test, mask, dst, src, ascendsim::Scalar(scalar)); \
  }
#define ASC_ON_MASK(Name, Old)                                          \
  inline void Name(MaskReg& dst, ASC_MASK src, ASC_MASK mask, ASC_AT) { \
    ascendsim::trace(#Name "/masks", at, mask, dst, src);               \
  }                                                                     \
  inline void Old(MaskReg& dst, ASC_MASK src, ASC_MASK mask, ASC_AT) { Name(dst, src, mask, at); }
#define ASC_ON_MASKS(Name, Old)                                                         \
  inline void Name(MaskReg& dst, ASC_MASK src0, ASC_MASK src1, ASC_MASK mask, ASC_AT) { \
    ascendsim::trace(#Name "/masks", at, mask, dst, src0, src1);                        \
  }                                                                                     \
  inline void Old(MaskReg& dst, ASC_MASK src0, ASC_MASK src1, ASC_MASK mask, ASC_AT) {  \
    Name(dst, src0, src1, mask, at);                                                    \
  }
#define ASC_MASK_HALVES(Name, Meaning)                       \
  template <HighLowPart part = HighLowPart::LOWEST>          \
  void Name(MaskReg& dst, ASC_MASK src, ASC_AT) {            \
    ascendsim::trace(#Meaning "/masks", at, part, dst, src); \
  }
#define ASC_MASK_SHUFFLE(Name, Meaning)                                           \
  template <class T>                                                              \
  void Name(MaskReg& dst0, MaskReg& dst1, ASC_MASK src0, ASC_MASK src1, ASC_AT) { \
    ascendsim::trace(#Meaning "/masks", at, sizeof(T), dst0, dst1, src0, src1);   \
  }
// clang-format off
ASC_COMPARES(Compares) ASC_COMPARES(CompareScalar)
ASC_ON_MASK(Not, MaskNot) ASC_ON_MASK(Move, MaskMov)
ASC_ON_MASKS(And, MaskAnd) ASC_ON_MASKS(Or, MaskOr) ASC_ON_MASKS(Xor, MaskXor) ASC_ON_MASKS(Select, MaskSel)
ASC_MASK_HALVES(Pack, Pack) ASC_MASK_HALVES(MaskPack, Pack)
ASC_MASK_HALVES(UnPack, UnPack) ASC_MASK_HALVES(MaskUnPack, UnPack)
ASC_MASK_SHUFFLE(Interleave, Interleave) ASC_MASK_SHUFFLE(MaskInterleave, Interleave)
ASC_MASK_SHUFFLE(DeInterleave, DeInterleave) ASC_MASK_SHUFFLE(MaskDeInterleave, DeInterleave)
    // clang-format on

    inline void Move(MaskReg& dst, ASC_MASK src, ASC_AT) {
  ascendsim::trace("copy", at, dst, src);
}
inline void MaskMov(MaskReg& dst, ASC_MASK src, ASC_AT) { Move(dst, src, at); }

}  // namespace AscendC::Reg
