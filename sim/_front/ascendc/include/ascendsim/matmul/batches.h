// Where the matrices of a batch lie.
#pragma once

#include "stages.h"

namespace ascendsim::mm {

// `loops` calls, each on `a` matrices of A and `b` of B. The steps between matrices follow the layout if they are 0.
struct Batches {
  int64_t loops, a, b, step_a, step_b;
};

// A tensor with the axes B, S, N, G and D. A matrix is S x D, and they are counted along B, N and G.
struct Stack {
  LayoutMode layout;
  int64_t b, s, heads, d;

  // Matrix `i`, from the first, which is stored as `rows` by `cols`.
  Operand matrix(Operand x, int64_t i, int64_t rows, int64_t cols, int64_t step) const {
    int64_t offset;
    if (layout == LayoutMode::BSNGD) {
      x.pitch = heads * d, offset = i / heads * s * x.pitch + i % heads * d;
    } else if (layout == LayoutMode::SBNGD) {
      x.pitch = b * heads * d, offset = i * d;
    } else if (x.format == CubeFormat::NZ) {
      x.pitch = up(rows, 16), offset = i * x.pitch * up(cols, x.data.c0());
    } else {
      x.pitch = x.format == CubeFormat::ND_ALIGN ? up(cols, x.data.c0()) : cols, offset = i * rows * x.pitch;
    }
    return x.data = x.data[step ? i * step : offset], x;
  }
  bool is_described() const {
    return layout != LayoutMode::BSNGD && layout != LayoutMode::SBNGD || b * s * heads * d > 0;
  }
};

}  // namespace ascendsim::mm
