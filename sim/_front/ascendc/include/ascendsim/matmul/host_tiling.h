// The host's choice of a tiling. It is ours: the vendor's is not published.
#pragma once

#include "splits.h"

namespace matmul_tiling {

using AscendC::TPosition;
enum class CubeFormat { ND, NZ, ZN, ZZ, NN, ND_ALIGN, SCALAR, VECTOR, ROW_MAJOR = ND, COLUMN_MAJOR = 8 };
enum class DataType {
  DT_FLOAT,
  DT_FLOAT16,
  DT_INT8,
  DT_INT32,
  DT_UINT8,
  DT_BF16 = 27,
  DT_BFLOAT16 = 33,
  DT_INT4 = 29,
  DT_HIFLOAT8 = 34,
  DT_FLOAT8_E5M2,
  DT_FLOAT8_E4M3FN
};
enum class MatrixTraverse { NOSET, FIRSTM, FIRSTN };
enum class DequantType { SCALAR, TENSOR };
enum class ScheduleType { INNER_PRODUCT, OUTER_PRODUCT, N_BUFFER_33 };

struct MatmulConfigParams {
  int32_t mmConfigType;
  bool enableL1CacheUB;
  ScheduleType scheduleType;
  MatrixTraverse traverse;
  bool enVecND2NZ;
  MatmulConfigParams(int32_t type = 1, bool cache = false, ScheduleType schedule = ScheduleType::INNER_PRODUCT,
                     MatrixTraverse traverse = MatrixTraverse::NOSET, bool onVec = false)
      : mmConfigType(type), enableL1CacheUB(cache), scheduleType(schedule), traverse(traverse), enVecND2NZ(onVec) {}
};

class MatmulApiTiling {
 public:
  MatmulApiTiling() = default;
  explicit MatmulApiTiling(const platform_ascendc::PlatformAscendC&) {}

  int32_t SetAType(TPosition position, CubeFormat, DataType type, bool = false) {
    keeps_m_ = position == TPosition::TSCM;
    const bool is_wide = type == DataType::DT_FLOAT || type == DataType::DT_INT32;
    const bool is_half = type == DataType::DT_FLOAT16 || type == DataType::DT_BF16 || type == DataType::DT_BFLOAT16;
    return bits_ = is_wide ? 32 : is_half ? 16 : type == DataType::DT_INT4 ? 4 : 8, 0;
  }
  int32_t SetBType(TPosition position, CubeFormat, DataType, bool = false) {
    return keeps_n_ = position == TPosition::TSCM, 0;
  }
  int32_t SetCType(TPosition position, CubeFormat, DataType) {
    return to_ub_ = ascendsim::memory_of(position) == AscendC::Hardware::UB, 0;
  }
  int32_t SetBiasType(TPosition, CubeFormat, DataType) { return 0; }
  int32_t SetDequantType(DequantType) { return 0; }
  int32_t SetOrgShape(int32_t m, int32_t n, int32_t k) { return SetOrgShape(m, n, k, k); }
  int32_t SetOrgShape(int32_t m, int32_t n, int32_t ka, int32_t kb) {
    return asked_.M = m, asked_.N = n, asked_.Ka = ka, asked_.Kb = kb, 0;
  }
  int32_t SetShape(int32_t m, int32_t n, int32_t k) { return m_ = m, n_ = n, k_ = k, 0; }
  int32_t EnableBias(bool on = false) { return asked_.isBias = on, 0; }
  int32_t SetBias(bool on = false) { return EnableBias(on); }
  int32_t SetFixSplit(int32_t m = -1, int32_t n = -1, int32_t k = -1) {
    return asked_.baseM = m, asked_.baseN = n, asked_.baseK = k, 0;
  }
  int32_t SetTraverse(MatrixTraverse order) { return asked_.iterateOrder = order == MatrixTraverse::FIRSTN, 0; }
  int32_t SetBufferSpace(int32_t l1 = -1, int32_t l0c = -1, int32_t ub = -1, int32_t = -1) {
    return l1_ = l1, l0c_ = l0c, ub_ = ub, 0;
  }
  void SetMatmulConfigParams(const MatmulConfigParams& params) {
    if (params.traverse != MatrixTraverse::NOSET) SetTraverse(params.traverse);
  }
  void SetMatmulConfigParams(int32_t = 1, bool = false, ScheduleType = {}, MatrixTraverse order = {}, bool = false) {
    SetMatmulConfigParams({1, false, {}, order});
  }
#define ASC_LAYOUT(X, S, D)                                                                                       \
  int32_t Set##X##Layout(int32_t b, int32_t s, int32_t n, int32_t g, int32_t d) {                                 \
    asked_.X##LayoutInfoB = b, asked_.X##LayoutInfo##S = s, asked_.X##LayoutInfoN = n, asked_.X##LayoutInfoG = g; \
    return asked_.X##LayoutInfo##D = d, 0;                                                                        \
  }
  ASC_LAYOUT(A, S, D)
  ASC_LAYOUT(B, S, D)
  ASC_LAYOUT(C, S1, S2)
#undef ASC_LAYOUT
  int32_t SetBatchNum(int32_t count) { return asked_.BatchNum = count, 0; }
  int32_t SetBatchInfoForNormal(int32_t a, int32_t b, int32_t m, int32_t n, int32_t k) {
    SetALayout(a, m, 1, 1, k), SetBLayout(b, n, 1, 1, k), SetCLayout(std::max(a, b), m, 1, 1, n);
    return SetBatchNum(std::max(a, b));
  }
  int32_t GetBaseM() const { return chosen_.baseM; }
  int32_t GetBaseN() const { return chosen_.baseN; }
  int32_t GetBaseK() const { return chosen_.baseK; }

  int64_t GetTiling(TCubeTiling& tiling, ASC_AT) {
    using namespace ascendsim::mm;
    TCubeTiling t = asked_;
    const int64_t m = m_ > 0 ? m_ : t.M, n = n_ > 0 ? n_ : t.N, k = k_ > 0 ? k_ : t.Ka;
    if (m <= 0 || n <= 0 || k <= 0 || cores_ <= 0) return -1;
    if (t.M <= 0) t.M = m, t.N = n, t.Ka = t.Kb = k;
    override_tiling(t, at);
    Room room = room_of_device();
    if (l1_ > 0) room.l1 = least(room.l1, l1_);
    if (l0c_ > 0) room.l0c = least(room.l0c, l0c_);
    // A kernel that takes tiles into UB mostly holds one coming in and one going out.
    if (to_ub_) room.result = (ub_ > 0 ? ub_ : ascendsim::device_value("ub_bytes")) / 3;
    share_out(t, m, n, k);
    complete(t, bits_, room);
    const int64_t a = tile_bytes(t.baseM, t.baseK, bits_), b = tile_bytes(t.baseN, t.baseK, bits_);
    if (a > room.l0a || b > room.l0b || 4 * up(t.baseM, 16) * up(t.baseN, 16) > room.l0c || a + b > room.l1) return -1;
    t.shareL1Size = a * t.depthA1 + b * t.depthB1, t.shareL0CSize = 4 * t.baseM * t.baseN * t.dbL0C;
    t.batchM = t.batchN = t.singleBatchM = t.singleBatchN = 1;
    return tiling = chosen_ = t, 0;
  }

 protected:
  TCubeTiling asked_, chosen_;
  int32_t cores_ = 1;
  bool splits_k_ = false;

 private:
  int32_t m_ = 0, n_ = 0, k_ = 0, bits_ = 16, l1_ = -1, l0c_ = -1, ub_ = -1;
  bool to_ub_ = false, keeps_m_ = false, keeps_n_ = false;  // an operand in TSCM is there whole

  // The cheapest cut over the cores. Many kernels handle no tail, or launch a block for each two cores, so an uneven
  // cut or an odd count must gain a quarter. Of equals, M is cut, or N if the kernel has fixed baseN.
  void share_out(TCubeTiling& t, int64_t m, int64_t n, int64_t k) const {
    using namespace ascendsim::mm;
    const TCubeTiling fixed = t;
    const int64_t cores = t.usedCoreNum > 0 ? t.usedCoreNum : cores_, unit = square(bits_);
    const auto share = [](int64_t size, int64_t count, int64_t fixed, int64_t unit) {
      return fixed > 0 ? fixed : least(size, up(parts(size, count), unit));
    };
    std::tuple<bool, double, int64_t, int64_t> best{true, 1e300, 0, 0};
    for (int64_t along_k = 1; along_k <= (splits_k_ ? cores : 1); ++along_k) {
      for (int64_t down = 1; down * along_k <= cores && !(keeps_m_ && down > 1); ++down) {
        for (int64_t across = 1; across * down * along_k <= cores && !(keeps_n_ && across > 1); ++across) {
          const int64_t rows = share(m, down, fixed.singleCoreM, fixed.baseM > 0 ? fixed.baseM : 16);
          const int64_t cols = share(n, across, fixed.singleCoreN, fixed.baseN > 0 ? fixed.baseN : unit);
          const int64_t depth = share(k, along_k, fixed.singleCoreK, fixed.baseK > 0 ? fixed.baseK : unit);
          const int64_t used = parts(m, rows) * parts(n, cols) * parts(k, depth);
          // In multiply-adds. Loading a value takes about as long as 64 of them, and storing one as 192.
          const double tile_m = fixed.baseM > 0 ? fixed.baseM : least(rows, 128),
                       tile_n = fixed.baseN > 0 ? fixed.baseN : least(cols, 256);
          double cost = up(rows, 16) * up(cols, 16) * (depth * (1 + 64 / tile_m + 64 / tile_n) + 192);
          if (m % rows || n % cols || k % depth) cost *= 1.25;
          if (used % 2 > cores % 2) cost *= 1.25;
          if (const decltype(best) rank{used > cores, cost, fixed.baseN > 0 ? cols : rows + cols, rows}; rank < best) {
            best = rank, t.singleCoreM = rows, t.singleCoreN = cols, t.singleCoreK = depth,
            t.usedCoreNum = least(used, cores);
          }
        }
      }
    }
  }
};

class BatchMatmulTiling : public MatmulApiTiling {
 public:
  using MatmulApiTiling::MatmulApiTiling;
};

class MultiCoreMatmulTiling : public MatmulApiTiling {
 public:
  using MatmulApiTiling::MatmulApiTiling;

  int32_t SetDim(int32_t cores) { return cores_ = cores, 0; }
  int32_t SetSingleShape(int32_t m = -1, int32_t n = -1, int32_t k = -1) {
    return asked_.singleCoreM = m, asked_.singleCoreN = n, asked_.singleCoreK = k, 0;
  }
  void EnableMultiCoreSplitK(bool on) { splits_k_ = on; }
  void SetSplitK(bool on) { splits_k_ = on; }
  int32_t GetSingleShape(int32_t& m, int32_t& n, int32_t& k) const {
    return m = chosen_.singleCoreM, n = chosen_.singleCoreN, k = chosen_.singleCoreK, 0;
  }
  int32_t GetCoreNum(int32_t& cores, int32_t& down, int32_t& across) const {
    if (!(cores = chosen_.usedCoreNum)) return -1;
    down = ascendsim::mm::parts(chosen_.M, chosen_.singleCoreM);
    return across = ascendsim::mm::parts(chosen_.N, chosen_.singleCoreN), 0;
  }
};

}  // namespace matmul_tiling
