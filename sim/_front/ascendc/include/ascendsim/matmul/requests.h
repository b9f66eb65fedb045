// How a vec unit has its cube work for it. It records the cube's calls itself, and serving.py hands them over.
#pragma once

#include "../core/device_memory.h"
#include "stages.h"

namespace ascendsim::mm {

// A counter in memory, which is this block's alone.
struct Message {
  const char* name;
  int lane, object;
  void set(pipe_t pipe, At at) const { record("Matmul/message", at, pipe, name, block.index, lane, object); }
  void wait(At at) const { record("Matmul/message", at, PIPE_S, name, block.index, lane, object); }
};

// A request leaves on MTE3, so it follows the unit's earlier stores.
inline void ring(At at) { record("Matmul/ring", at, block.index); }

// The calls made during its life are the cube's. They must leave all buffers free, since the other vec unit may be
// next.
class Request {
 public:
  explicit Request(At at) : at_(at) { begin(at); }
  ~Request() { end(at_); }
  static void begin(At at) { record("Matmul/to the cube", at), own().wait(at); }
  static void end(At at) { record("Matmul/to the vec unit", at), own().set(PIPE_MTE3, at), ring(at); }

 private:
  static Message own() { return {"request", block.sub_block, 0}; }
  At at_;
};

// Lives as long as the kernel's objects. A ring with no request tells the cube that this vec unit is done.
struct Client {
  At at;
  bool is_served;
  ~Client() {
    if (is_served && !block.on_cube) ring(at);
  }
};

constexpr int64_t WORKSPACE_BYTES = 16 << 20;
// Stands for the system workspace, in a program that passes anything through it.
template <class>
inline const char* const matmul_workspace = (char*)allocate(WORKSPACE_BYTES, At());

// This vec unit's share of that, handed out by purpose.
class Staging {
 public:
  Data area(const char* workspace, const Data& like, std::tuple<int, char, size_t> purpose, int64_t elements, At at) {
    const int64_t cores = least(block.count, device_value("cube_cores")),
                  share = WORKSPACE_BYTES / (2 * cores) / 512 * 512;
    auto& [start, bytes] = areas_[purpose];
    if (const int64_t needed = up(parts(elements * like.bits, 8), 512); needed > bytes) {
      start = std::exchange(used_, used_ + needed), bytes = needed;
    }
    if (used_ > share) {
      fail("capacity", at,
           "Matmul: this vec unit passes %lld bytes through the system workspace, and its share is %lld. "
           "Use smaller tensors in UB, or call SetWorkspace before Iterate<false>",
           (long long)used_, (long long)share);
    }
    Data data(like, {});
    data.in_gm = true, data.base = workspace;
    return data.pointer = workspace + (block.index % cores * 2 + block.sub_block) * share + start, data;
  }

 private:
  std::map<std::tuple<int, char, size_t>, std::pair<int64_t, int64_t>> areas_;
  int64_t used_ = 0;
};

// A load of TSCM follows the products that were asked for before it, and precedes the later ones.
template <class Lazy>
bool open_tscm() {
  relay.begin = [](At at) { Request::begin(at), Flag{"TSCM", 0, false}.order(PIPE_MTE1, PIPE_MTE2, at); };
  relay.end = [](At at) { Flag{"TSCM", 1, false}.order(PIPE_MTE2, PIPE_MTE1, at), Request::end(at); };
  if constexpr (__NPU_ARCH__ == 2201) {
    relay.stage = [](const Local& dst, const Local& src, int64_t bytes, At at) -> const void* {
      const Data from = AscendC::LocalTensor<uint8_t>(src);
      const Data copy = unit_state<Staging>().area(matmul_workspace<Lazy>, from, {0, 'T', dst.address}, bytes, at);
      record("DataCopyPad/out", at, copy, from, AscendC::DataCopyExtParams(1, bytes, 0, 0, 0), false);
      return copy.pointer;
    };
  }
  return takes_tscm = true;
}
template <class Lazy>
inline const bool tscm_is_open = open_tscm<Lazy>();

}  // namespace ascendsim::mm
