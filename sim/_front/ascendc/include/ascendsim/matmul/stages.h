// The buffers that a `Matmul` passes its tiles through, each with its flags.
#pragma once

#include "config.h"

namespace ascendsim::mm {

// A tensor whose type is known only as the kernel runs, so that what follows is compiled once.
struct Data {
  const char* type = nullptr;
  int bits = 0;
  Local local;
  const char *base = nullptr, *pointer = nullptr;
  bool in_gm = false, bypass_l2 = false;

  Data() = default;
  Data(const Data& like, const Local& local) : type(like.type), bits(like.bits), local(local) {}
  template <class T>
  Data(const AscendC::LocalTensor<T>& tensor) : type(Element<T>::name), bits(Element<T>::bits), local(tensor.local) {}
  template <class T>
  Data(const AscendC::GlobalTensor<T>& tensor)
      : type(Element<T>::name),
        bits(Element<T>::bits),
        base((const char*)tensor.base_),
        pointer((const char*)tensor.pointer_),
        in_gm(true),
        bypass_l2(tensor.bypass_) {}

  Data operator[](int64_t elements) const {
    Data view = *this;
    view.pointer += elements * bits / 8, view.local.address += elements * bits / 8;
    return view;
  }
  int64_t c0() const { return 256 / bits; }
  bool in(Hardware memory) const { return type && (in_gm ? Hardware::GM : memory_of(local.position)) == memory; }
  void ascendsim_put() const { in_gm ? put_global(base, pointer, type, bypass_l2) : put_local(local, type); }
};

// One of a unit's flags. One that says that a buffer is free is set from S before its first use.
struct Flag {
  const char* name;
  int64_t address;
  bool is_free;
  void set(pipe_t pipe, At at) const { record("SetFlag/matmul", at, pipe, name, address, is_free, wave()); }
  void wait(pipe_t pipe, At at) const {
    if (is_free && unit_state<std::map<std::pair<std::string, int64_t>, Flag>>().try_emplace({name, address}).second)
      set(PIPE_S, at);
    record("WaitFlag/matmul", at, pipe, name, address, is_free, wave());
  }
  void order(pipe_t first, pipe_t second, At at) const { set(first, at), wait(second, at); }
  static int64_t wave() {
    static const int64_t cores = device_value("cube_cores");
    return block.index / cores;
  }
};

// L0A, L0B, L0C or the bias table. All objects share its two halves, and a tile that is not double-buffered takes both.
struct Halves {
  const char* name;
  Local buffers[2];
  int count = 0, turn = block.sub_block;

  void place(const char* memory, TPosition position, int64_t capacity, int64_t bytes, int wanted, At at) {
    name = memory, count = wanted == 2 && 2 * bytes <= capacity ? 2 : 1;
    for (int i = 0; i < count; ++i) buffers[i] = declare(position, i * capacity / 2, bytes, 1, at);
  }
  const Local& now() const { return buffers[turn % count]; }
  void take(pipe_t pipe, At at) {
    ++turn;
    for (int half = turn % count; half < 2; half += count) Flag{name, half, true}.wait(pipe, at);
  }
  void give(pipe_t pipe, At at) const {
    for (int half = turn % count; half < 2; half += count) Flag{name, half, true}.set(pipe, at);
  }
};

// Slots of L1, which are loaded in turn. Each holds one tagged piece until that is released.
struct Slots {
  struct Slot {
    int64_t tag = -1;
    bool is_fresh = false;  // nothing has waited for its load yet
  };
  Local first;
  std::vector<Slot> slots;
  size_t cursor = 0;

  Local local(size_t i) const {
    Local slot = first;
    return slot.index = i, slot.address += i * first.bytes, slot;
  }
  size_t find(int64_t tag) const {
    size_t i = 0;
    while (i < slots.size() && slots[i].tag != tag) ++i;
    return i;
  }
  // The slot to load `tag` into, once it is free. Call `loaded` after the load.
  size_t claim(int64_t tag, At at) {
    const size_t i = cursor++ % slots.size();
    flag(i, true).wait(PIPE_MTE2, at);
    return slots[i] = {tag, true}, i;
  }
  void loaded(size_t i, At at) const { flag(i, false).set(PIPE_MTE2, at); }
  Local read(size_t i, pipe_t pipe, At at) {
    if (std::exchange(slots[i].is_fresh, false)) flag(i, false).wait(pipe, at);
    return local(i);
  }
  void release(size_t i, pipe_t pipe, At at) {
    if (std::exchange(slots[i].tag, -1) >= 0) flag(i, true).set(pipe, at);
  }
  void release_all(At at) {
    for (size_t i = 0; i < slots.size(); ++i) release(i, PIPE_MTE1, at);
  }

 private:
  Flag flag(size_t i, bool is_free) const { return {"L1", local(i).address, is_free}; }
};

// A or B. Its other axis, M or N, is called its length.
struct Operand {
  Data data;
  CubeFormat format = CubeFormat::ND;
  bool k_in_rows = false;  // it is stored as [length, K]
  int64_t pitch = 0;       // the elements of a stored row, or for NZ the stored rows

  Data at_element(int64_t row, int64_t col) const {
    return data[format == CubeFormat::NZ ? col * pitch + row * data.c0() : row * pitch + col];
  }
};

// Takes one operand from GM through L1, where a piece is `step` base tiles long and `step_k` deep, into L0.
struct Feed {
  Slots l1;
  Halves l0;
  int64_t base, base_k, step, step_k;

  // Where a base tile is in its run. `is_outer` if the other axis is walked first.
  struct Turn {
    int64_t tile, length, k;
    bool is_outer, other_ends, may_keep;
  };

  void fetch(const Operand& x, const Turn& turn, int64_t k_tile, At at) {
    const Piece piece = piece_of(x, turn, k_tile);
    if (!x.data.in_gm || l1.find(piece.tag) < l1.slots.size()) return;
    const size_t slot = l1.claim(piece.tag, at);
    const Data target(x.data, l1.local(slot)), source = x.at_element(piece.row, piece.col);
    const int64_t per_field = x.data.bits < 8 ? 2 : 1, pitch = x.pitch / per_field, cols = parts(piece.cols, per_field);
    if (x.format == CubeFormat::NZ) {
      const AscendC::DataCopyParams blocks(parts(piece.cols, x.data.c0()), piece.rows, x.pitch - piece.rows,
                                           piece.stored_rows - piece.rows);
      record("DataCopy/blocks", at, target, source, blocks);
    } else {
      // A pitch that the field cannot hold takes a move for each row.
      const int64_t rows = decltype(AscendC::Nd2NzParams::srcDValue)(pitch) == pitch ? piece.rows : 1;
      const AscendC::Nd2NzParams params(1, rows, cols, 0, rows > 1 ? pitch : cols, piece.stored_rows, 1, 0);
      for (int64_t row = 0; row < piece.rows; row += rows) {
        record("DataCopy/nd2nz", at, target[row * x.data.c0()], source[row * x.pitch], params, false);
      }
    }
    l1.loaded(slot, at);
  }

  void await(const Operand& x, const Turn& turn, int64_t k_tile, At at) {
    if (x.data.in_gm) l1.read(l1.find(piece_of(x, turn, k_tile).tag), PIPE_MTE1, at);
  }

  Data load(const Operand& x, const Turn& turn, int64_t k_tile, At at) {
    const Piece piece = piece_of(x, turn, k_tile);
    int64_t row = turn.tile * base, col = k_tile * base_k;
    const int64_t length = least(base, turn.length - row), k = least(base_k, turn.k - col);
    if (!x.k_in_rows) std::swap(row, col);
    Operand source = x;
    if (x.data.in_gm) {
      source = {Data(x.data, l1.local(l1.find(piece.tag))), CubeFormat::NZ, x.k_in_rows, piece.stored_rows};
      row -= piece.row, col -= piece.col;
    }
    l0.take(PIPE_MTE1, at);
    const Data target(x.data, l0.now());
    record("LoadData/matmul", at, target, source.at_element(row, col), length, k, source.pitch, !x.k_in_rows);
    return target;
  }

  void release(const Operand& x, const Turn& turn, int64_t k_tile, At at) {
    const Piece piece = piece_of(x, turn, k_tile);
    const bool ends_piece = (k_tile + 1) % step_k == 0 || (k_tile + 1) * base_k >= turn.k;
    if (x.data.in_gm && ends_piece && !piece.is_used_again) l1.release(l1.find(piece.tag), PIPE_MTE1, at);
  }

 private:
  struct Piece {
    int64_t tag, row, col, rows, cols, stored_rows;
    bool is_used_again;
  };

  // A piece stays for later tiles only if L1 can hold all that is read before them.
  Piece piece_of(const Operand& x, const Turn& turn, int64_t k_tile) const {
    const int64_t depth = step_k * base_k, along_k = parts(turn.k, depth), slots = l1.slots.size();
    const bool holds_k = turn.may_keep && along_k <= slots;
    const int64_t tiles = holds_k && (x.k_in_rows || base % x.data.c0() == 0) ? step : 1, span = tiles * base;
    const int64_t group = turn.tile / tiles, start = group * span, start_k = k_tile / step_k * depth;
    const bool ends_group = (turn.tile + 1) * base >= least(start + span, turn.length);
    const bool stays = turn.is_outer || parts(turn.length, span) * along_k <= slots;
    Piece piece{group * along_k + k_tile / step_k, start, start_k, least(span, turn.length - start),
                least(depth, turn.k - start_k)};
    if (!x.k_in_rows) std::swap(piece.row, piece.col), std::swap(piece.rows, piece.cols);
    piece.stored_rows = up(piece.rows, x.k_in_rows ? 16 : square(x.data.bits));
    piece.is_used_again = holds_k && (!ends_group || (stays && !turn.other_ends));
    return piece;
  }
};

}  // namespace ascendsim::mm
