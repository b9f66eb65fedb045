// `TCubeTiling`. One struct serves the host and the kernel.
#pragma once

// clang-format off
#define ASC_CUBE_TILING(F) \
  F(usedCoreNum) F(M) F(N) F(Ka) F(Kb) F(singleCoreM) F(singleCoreN) F(singleCoreK) F(baseM) F(baseN) F(baseK) \
  F(depthA1) F(depthB1) F(stepM) F(stepN) F(isBias) F(transLength) F(iterateOrder) F(shareMode) F(shareL1Size) \
  F(shareL0CSize) F(shareUbSize) F(batchM) F(batchN) F(singleBatchM) F(singleBatchN) F(stepKa) F(stepKb) \
  F(depthAL1CacheUB) F(depthBL1CacheUB) F(dbL0A) F(dbL0B) F(dbL0C) F(ALayoutInfoB) F(ALayoutInfoS) F(ALayoutInfoN) \
  F(ALayoutInfoG) F(ALayoutInfoD) F(BLayoutInfoB) F(BLayoutInfoS) F(BLayoutInfoN) F(BLayoutInfoG) F(BLayoutInfoD) \
  F(CLayoutInfoB) F(CLayoutInfoS1) F(CLayoutInfoN) F(CLayoutInfoG) F(CLayoutInfoS2) F(BatchNum) F(mxTypePara)
// clang-format on

namespace AscendC::tiling {

#define ASC_FIELD(name) TILING_DATA_FIELD_DEF(int32_t, name)
BEGIN_TILING_DATA_DEF(TCubeTiling)
ASC_CUBE_TILING(ASC_FIELD)
END_TILING_DATA_DEF;
#undef ASC_FIELD

}  // namespace AscendC::tiling

using AscendC::tiling::TCubeTiling;
namespace optiling {
using AscendC::tiling::TCubeTiling;
}
