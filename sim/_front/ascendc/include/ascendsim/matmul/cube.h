// What the cube does for a `Matmul`: a base tile of C at a time, over all of K.
#pragma once

#include "stages.h"

namespace ascendsim::mm {

// One core's product, as the setters have left it.
struct Job {
  Operand a, b;
  Data bias, scales;
  int64_t m = 0, n = 0, k = 0;
  uint64_t scale = 0;
  bool has_scale = false, hf32 = false, ties_to_zero = false;
};

struct Tile {
  int64_t down, across, row, col, rows, cols;
  bool ends_m, ends_n;
};

// Where results go. `pitch` is as for an operand.
struct Target {
  Data data;
  CubeFormat format;
  int64_t pitch;
  bool is_packed;  // each tile is a matrix of its own, at the start
  uint8_t atomic = 0;
};

class Cube {
 public:
  TCubeTiling t;
  MatmulConfig config;
  bool holds_result = false;  // in L0C

  // `reserve` gives the address of so many bytes of L1. Where `room` is too little for the tiling, it is cut to fit.
  // Without a bias, the tiles may fill it.
  template <class Reserve>
  void place(const Data& sums, int bits, bool loads_a, bool loads_b, bool has_bias, int64_t room, Reserve reserve,
             At at) {
    sums_ = sums, bits_ = bits;
    const int64_t a = tile_bytes(t.baseM, t.baseK, bits), b = tile_bytes(t.baseN, t.baseK, bits), n = up(t.baseN, 16);
    const auto left = [&] { return room - loads_a * a * t.depthA1 - loads_b * b * t.depthB1; };
    while (left() < has_bias * row_bytes(n) && most(loads_a * t.depthA1, loads_b * t.depthB1) > 1) {
      const bool cuts_a = loads_a && t.depthA1 > 1 && (!loads_b || t.depthB1 == 1 || a * t.depthA1 > b * t.depthB1);
      cuts_a ? halve(t.depthA1, t.stepKa, t.stepM) : halve(t.depthB1, t.stepKb, t.stepN);
    }
    const auto give = [&](Slots& slots, int64_t bytes, int64_t count) {
      slots = {declare(TPosition::A1, reserve(bytes * count), bytes, count, at), std::vector<Slots::Slot>(count)};
    };
    const auto feed = [&](Feed& feed, bool loads, int64_t bytes, int64_t base, int64_t depth, int64_t step,
                          int64_t step_k) {
      feed.base = base, feed.base_k = t.baseK;
      feed.step_k = config.doMultiDataLoad ? least(step_k, depth) : 1;
      feed.step = config.doMultiDataLoad ? least(step, depth / feed.step_k) : 1;
      if (loads) give(feed.l1, bytes * feed.step * feed.step_k, depth / (feed.step * feed.step_k));
    };
    feed(a_, loads_a, a, t.baseM, t.depthA1, t.stepM, t.stepKa),
        feed(b_, loads_b, b, t.baseN, t.depthB1, t.stepN, t.stepKb);
    if (has_bias || left() >= row_bytes(n)) give(bias_, 4 * n, 2), give(scales_, 8 * n, 1);
    const Room device = room_of_device();
    a_.l0.place("L0A", TPosition::A2, device.l0a, a, t.dbL0A, at);
    b_.l0.place("L0B", TPosition::B2, device.l0b, b, t.dbL0B, at);
    l0c_.place("L0C", TPosition::CO1, device.l0c, 4 * up(t.baseM, 16) * up(n, bits < 8 ? 64 : 16), t.dbL0C, at);
    table_.count = 0;
  }

  int64_t tiles(const Job& job) const { return parts(job.m, t.baseM) * parts(job.n, t.baseN) * (job.k > 0); }
  Tile tile(const Job& job, int64_t index) const {
    const int64_t tall = parts(job.m, t.baseM), wide = parts(job.n, t.baseN);
    const int64_t down = t.iterateOrder ? index / wide : index % tall,
                  across = t.iterateOrder ? index % wide : index / tall;
    const int64_t row = down * t.baseM, col = across * t.baseN;
    return {down,
            across,
            row,
            col,
            least(t.baseM, job.m - row),
            least(t.baseN, job.n - col),
            down + 1 == tall,
            across + 1 == wide};
  }

  // With `may_keep`, pieces stay in L1 for the tiles that follow. `is_stored_next` allows the unit flag.
  void multiply(const Job& job, const Tile& tile, bool adds, bool may_keep, bool is_stored_next, At at) {
    adds = adds && holds_result;
    if (!adds) take_l0c(is_stored_next && config.enUnitFlag && !config.isEnableChannelSplit && bits_ >= 8, at);
    const Feed::Turn in_a{tile.down, job.m, job.k, t.iterateOrder != 0, tile.ends_n, may_keep};
    const Feed::Turn in_b{tile.across, job.n, job.k, t.iterateOrder == 0, tile.ends_m, may_keep};
    // A lone row would turn GEMV on, which wants another layout. 4-bit squares make N a multiple of their size.
    const int64_t m = most(tile.rows, 2), n = bits_ < 8 && !job.b.k_in_rows ? up(tile.cols, square(bits_)) : tile.cols;
    const Data c(sums_, l0c_.now());
    if (job.hf32) AscendC::SetHF32Mode(true, at), AscendC::SetHF32TransMode(job.ties_to_zero, at);
    for (int64_t i = 0, count = parts(job.k, t.baseK); i < count; ++i) {
      const bool starts = !i && !adds, has_bias = starts && job.bias.type;
      a_.fetch(job.a, in_a, i, at), b_.fetch(job.b, in_b, i, at);
      // A and B pass each stage together: with one tile of each in L1, boards show no overlap of MTE2 and MTE1.
      a_.await(job.a, in_a, i, at), b_.await(job.b, in_b, i, at);
      const Data a = a_.load(job.a, in_a, i, at), b = b_.load(job.b, in_b, i, at);
      a_.release(job.a, in_a, i, at), b_.release(job.b, in_b, i, at);
      if (has_bias) load_bias(job.bias[tile.col], tile.cols, at);
      Flag{"L0A and L0B", a.local.address, false}.order(PIPE_MTE1, PIPE_M, at);
      const int unit_flag = !l0c_state().is_flagged ? 0 : i + 1 < count ? 2 : 3;
      const AscendC::MmadParams params(m, n, least(t.baseK, job.k - i * t.baseK), unit_flag, false,
                                       starts && !has_bias);
      if (m / 16 * (n / 16) < 10) pipe_barrier(PIPE_M, at);
      if (has_bias) {
        record("Mmad/bias", at, c, a, b, params, Data(sums_, table_.now())), table_.give(PIPE_M, at);
      } else {
        record("Mmad", at, c, a, b, params);
      }
      a_.l0.give(PIPE_M, at), b_.l0.give(PIPE_M, at);
    }
    if (job.hf32) AscendC::SetHF32Mode(false, at);
    holds_result = true;
  }

  int64_t group(const Data& data) const {
    return config.isEnableChannelSplit && data.bits == 32 ? 8 : most(16, data.c0());
  }

  // The pitch of a packed tile.
  int64_t own_pitch(const Data& data, CubeFormat format, int64_t rows, int64_t cols) const {
    if (format == CubeFormat::NZ || format == CubeFormat::COLUMN_MAJOR) return rows;
    return format == CubeFormat::ND_ALIGN ? up(cols, data.c0()) : cols;
  }

  void store(const Job& job, const Tile& tile, const Target& to, At at) {
    using AscendC::CO2Layout;
    const bool is_flagged = l0c_state().is_flagged, is_nz = to.format == CubeFormat::NZ,
               by_columns = to.format == CubeFormat::COLUMN_MAJOR;
    const int64_t pitch = to.is_packed ? own_pitch(to.data, to.format, tile.rows, tile.cols) : to.pitch,
                  width = group(to.data);
    const int64_t offset = is_nz        ? tile.col * pitch + tile.row * width
                           : by_columns ? tile.col * pitch + tile.row
                                        : tile.row * pitch + tile.col;
    Store store{uint16_t(is_nz ? up(tile.cols, least(width, 16)) : tile.cols),
                uint16_t(tile.rows),
                uint16_t(up(tile.rows, 16)),
                uint32_t(is_nz ? pitch * width : pitch),
                NoQuant,
                job.scale,
                config.enableRelu,
                uint8_t(3 * is_flagged),
                width == 8,
                is_nz        ? CO2Layout::NZ
                : by_columns ? CO2Layout::COLUMN_MAJOR
                             : CO2Layout::ROW_MAJOR,
                false};
    store.subBlockId = block.sub_block;
    const Data c(sums_, l0c_.now()), target = to.data[to.is_packed ? 0 : offset];
    if (!is_flagged) Flag{"L0C", c.local.address, false}.order(PIPE_M, PIPE_FIX, at);
    if (job.scales.type) {
      const size_t slot = load_row(scales_, job.scales[tile.col], tile.cols, at);
      record("Fixpipe/matmul", at, target, c, store, to.atomic, true,
             Data(job.scales, scales_.read(slot, PIPE_FIX, at)));
      scales_.release(slot, PIPE_FIX, at);
    } else {
      record("Fixpipe/matmul", at, target, c, store, to.atomic, job.has_scale);
    }
    if (!is_flagged) l0c_.give(PIPE_FIX, at);
    holds_result = false;
  }

  void forget_operands(At at) { a_.l1.release_all(at), b_.l1.release_all(at); }

  // Leaves every buffer free, for whichever object or vec unit comes next.
  void finish(At at) {
    forget_operands(at);
    if (std::exchange(holds_result, false)) l0c_.give(PIPE_M, at);
    set_flagged(false, at);
  }

 private:
  struct L0cState {
    bool is_flagged;  // the unit flag guards L0C, and both of its own flags are taken meanwhile
  };
  Feed a_, b_;
  Slots bias_, scales_;
  Halves table_, l0c_;
  Data sums_;
  int bits_;

  static void halve(int32_t& depth, int32_t& step_k, int32_t& step) {
    int32_t& longest = step > 1 ? step : step_k;
    if (2 * step_k * step > (depth /= 2)) longest = most(longest / 2, 1);
  }

  static L0cState& l0c_state() { return unit_state<L0cState>(); }
  static void set_flagged(bool on, At at) {
    if (std::exchange(l0c_state().is_flagged, on) == on) return;
    for (const int half : {0, 1})
      on ? Flag{"L0C", half, true}.wait(PIPE_M, at) : Flag{"L0C", half, true}.set(PIPE_FIX, at);
  }
  void take_l0c(bool is_flagged, At at) {
    if (std::exchange(holds_result, false)) l0c_.give(PIPE_M, at);
    set_flagged(is_flagged, at);
    is_flagged ? void(++l0c_.turn) : l0c_.take(PIPE_M, at);
  }

  static size_t load_row(Slots& slots, const Data& row, int64_t count, At at) {
    if (slots.slots.empty())
      fail("capacity", at,
           "Matmul: its tiles fill L1, and leave no room for a bias or scales. Lower depthA1 or depthB1");
    const size_t slot = slots.claim(0, at);
    record("DataCopy/nd2nz", at, Data(row, slots.local(slot)), row,
           AscendC::Nd2NzParams(1, 1, count, 0, count, 1, 1, 0), false);
    return slots.loaded(slot, at), slot;
  }
  void load_bias(const Data& bias, int64_t count, At at) {
    if (!table_.count)
      table_.place("the bias table", TPosition::C2, device_value("bt_bytes"), 4 * up(t.baseN, 32), 2, at);
    const size_t slot = load_row(bias_, bias, count, at);
    const Data source(bias, bias_.read(slot, PIPE_MTE1, at));
    table_.take(PIPE_MTE1, at);
    record("DataCopy/count", at, Data(sums_, table_.now()), source, up(count, bias.c0()));
    bias_.release(slot, PIPE_MTE1, at);
  }
};

}  // namespace ascendsim::mm
