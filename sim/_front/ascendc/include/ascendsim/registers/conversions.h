// Register instructions that change a lane's type or width.
#pragma once

#include "types.h"

namespace AscendC::Reg {

ASC_ENUM(SatMode, NO_SAT, SAT, UNKNOWN)

struct CastTrait {
  RegLayout layoutMode = RegLayout::UNKNOWN;
  SatMode satMode = SatMode::UNKNOWN;
  MaskMergeMode mrgMode = MaskMergeMode::UNKNOWN;
  RoundMode roundMode = RoundMode::UNKNOWN;
};
inline constexpr CastTrait asc_default_cast;

template <class T = DefaultType, class U = DefaultType, const CastTrait& trait = asc_default_cast, class S, class V>
ASC_VOID(S)
Cast(S& dst, const V& src, ASC_MASK mask, ASC_AT) {
  if (std::is_same_v<typename S::ActualT, fp8_e8m0_t> || std::is_same_v<typename V::ActualT, fp8_e8m0_t>)
    ascendsim::fail("unsupported", at, "Cast: values of fp8_e8m0_t are not simulated. Shift its bits as integers");
  ascendsim::trace("Cast", at, trait.layoutMode, trait.satMode, trait.roundMode, trait.mrgMode, mask, dst, src);
}

template <class T = DefaultType, RoundMode round = RoundMode::CAST_NONE, ASC_MODE, class S>
ASC_VOID(S)
Truncate(S& dst, const S& src, ASC_MASK mask, ASC_AT) {
  ascendsim::trace("Truncate", at, round, mode, mask, dst, src);
}

#define ASC_MULS_CAST(Name)                                                                                         \
  template <class T0 = DefaultType, class T1 = DefaultType, class T2, RegLayout layout = RegLayout::ZERO, class T3, \
            class T4>                                                                                               \
  ASC_VOID(T3)                                                                                                      \
  Name(T3& dst, const T4& src, T2 scalar, ASC_MASK mask, ASC_AT) {                                                  \
    ascendsim::trace(#Name, at, layout, mask, dst, src, ascendsim::Scalar(scalar));                                 \
  }
#define ASC_HALVES(Name)                                                                                            \
  template <class T = DefaultType, class U = DefaultType, HighLowPart part = HighLowPart::LOWEST, class S, class V> \
  ASC_VOID(S)                                                                                                       \
  Name(S& dst, const V& src, ASC_AT) {                                                                              \
    ascendsim::trace(#Name, at, part, dst, src);                                                                    \
  }
// clang-format off
ASC_MULS_CAST(MulsCast) ASC_MULS_CAST(FusedMulsCast) ASC_HALVES(Pack) ASC_HALVES(UnPack)
// clang-format on

}  // namespace AscendC::Reg

namespace AscendC {

// The reference does not list these, but public programs use them. Their fields are read from their names.
inline constexpr Reg::CastTrait layoutZMrgZ{Reg::RegLayout::ZERO, Reg::SatMode::UNKNOWN, Reg::MaskMergeMode::ZEROING,
                                            RoundMode::UNKNOWN};
inline constexpr Reg::CastTrait LayoutZMrgZRndRSatNS{Reg::RegLayout::ZERO, Reg::SatMode::NO_SAT,
                                                     Reg::MaskMergeMode::ZEROING, RoundMode::CAST_RINT};

}  // namespace AscendC
