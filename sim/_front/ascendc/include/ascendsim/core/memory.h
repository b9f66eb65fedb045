// What tensors, queues and pipes are, apart from their types.
#pragma once

#include "record.h"

namespace AscendC {

ASC_ENUM(TPosition, GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, LCM = VECCALC, SPM, SHM = SPM, TSCM,
         C2PIPE2GM, C2PIPE2LOCAL, MAX)
using QuePosition = TPosition;
ASC_ENUM(Hardware, GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF, MAX)
ASC_ENUM(HardEvent, MTE2_MTE1, MTE1_MTE2, MTE1_M, M_MTE1, MTE2_V, V_MTE2, MTE3_V, V_MTE3, M_V, V_M, V_V, MTE3_MTE1,
         MTE1_MTE3, MTE1_V, MTE2_M, M_MTE2, V_MTE1, M_FIX, FIX_M, MTE3_MTE2, MTE2_MTE3, S_V, V_S, S_MTE2, MTE2_S,
         S_MTE3, MTE3_S, MTE2_FIX, FIX_MTE2, FIX_S, M_S, FIX_MTE3, MTE1_FIX, FIX_MTE1, FIX_FIX, FIX_V, V_FIX, MAX)

}  // namespace AscendC

namespace ascendsim {

using AscendC::HardEvent;
using AscendC::Hardware;
using AscendC::TPosition;

constexpr Hardware memory_of(TPosition position) {
  switch (position) {
    case TPosition::GM:
    case TPosition::CO2: return Hardware::GM;
    case TPosition::A1:
    case TPosition::B1:
    case TPosition::C1:
    case TPosition::SPM:
    case TPosition::TSCM: return Hardware::L1;
    case TPosition::A2: return Hardware::L0A;
    case TPosition::B2: return Hardware::L0B;
    case TPosition::CO1: return Hardware::L0C;
    case TPosition::C2: return Hardware::BIAS;
    case TPosition::C2PIPE2GM: return Hardware::FIXBUF;
    default: return Hardware::UB;
  }
}

struct Slot;

// A place on chip. Views and casts keep the buffer that it came from, which gives it a name and bounds.
struct Local {
  int32_t buffer = 0;  // 0 for a tensor that was never given memory
  int32_t index = 0;   // among the buffer's slots
  int64_t address = 0;
  int64_t bytes = 0;
  TPosition position = TPosition::VECCALC;
  Slot* slot = nullptr;  // if it is a queue's
};

// With no `slots`, it is a tensor that the user has placed, and its size is only advice.
Local declare(TPosition position, int64_t address, int64_t slot_bytes, int slots, At at);
// An address that faults when it is dereferenced, and whose low 32 bits are the offset in its memory.
uint64_t pointer_to(const Local& local);
Local local_at(uint64_t pointer, At at);
bool is_on_chip(const void* pointer);
void put_local(const Local& local, const char* type);
// `base` picks the allocation, so that an offset which runs past its end cannot land in another.
void put_global(const void* base, const void* pointer, const char* type, bool bypass_l2);

struct Slot {
  struct Flag {
    HardEvent event;
    int id = -1;  // while it is set
  };
  Local local;
  bool taken;
  int32_t tag;
  Flag filled, freed;
};

struct Queue {
  TPosition source, target;
  int depth;
  bool is_shared;  // by a core's two vec units, if it is in TSCM
  Slot* slots = nullptr;
  int count = 0, cursor = 0;
  Slot* queued[64];
  int length = 0;

  Queue(TPosition source, TPosition target, int depth, bool is_shared)
      : source(source), target(target), depth(depth), is_shared(is_shared) {}
  TPosition position() const;  // of its buffers
  Local allocate(At at);
  void push(const Local& local, TPosition from, TPosition to, At at);
  Local pop(Slot* which, At at);  // the oldest, unless one is named
  void release(const Local& local, At at);
  void drain(At at);
  bool has_idle() const;
};

// Hands out on-chip memory. Queues often die before their pipe, so the state of their buffers is kept here.
struct Pool {
  int64_t start[int(Hardware::MAX)] = {}, next[int(Hardware::MAX)] = {};
  int64_t end = INT64_MAX;
  Slot slots[64];
  int count = 0;

  void place(TPosition position, int64_t address, int64_t bytes);
  int64_t reserve(TPosition position, int64_t bytes, At at);
  Local take(TPosition position, int64_t bytes, int number, At at);
  void give(Queue& queue, int number, int64_t bytes, At at);
  void reset(At at);
};

// A vec unit's share of L1: its Matmul objects take it from the bottom, and its TSCM queues from the top.
struct VecL1 {
  int64_t low_bytes, high_bytes;
};
extern bool takes_tscm;  // some Matmul of the program does, from a vec unit

int free_event_id(HardEvent event, At at);
void mark_event_id(HardEvent event, int id, bool taken);
void reset_event_ids();

}  // namespace ascendsim
