// Loads of half matrices that the cube examples share.
#pragma once

#include "kernel_operator.h"

using Halves = AscendC::LocalTensor<half>;

// From rows in GM that are `pitch` apart to the NZ fractals that L1 holds.
constexpr AscendC::Nd2NzParams ToFractals(uint16_t rows, uint16_t cols, uint16_t pitch) {
  return {1, rows, cols, 0, pitch, rows, 1, 0};
}

// B is stored as n x k, so its fractals are already in the order that L0B wants.
__aicore__ inline void LoadB(const Halves& l0, const Halves& l1, int n, int k) {
  AscendC::LoadData(l0, l1, AscendC::LoadData2DParams(0, n * k / 256, 1, 0, 0, false, 0));
}

// L0A wants that order too on 351x, but a band of 16 rows after another on a2.
__aicore__ inline void LoadA(const Halves& l0, const Halves& l1, int m, int k) {
#if __NPU_ARCH__ == 2201
  for (int band = 0; band < m / 16; ++band) {
    AscendC::LoadData(l0[band * 16 * k], l1, AscendC::LoadData2DParams(band, k / 16, m / 16, 0, 0, false, 0));
  }
#else
  LoadB(l0, l1, m, k);
#endif
}
