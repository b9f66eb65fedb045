// Flags and barriers.
#pragma once

#include "system.h"
#include "tensors.h"

inline void set_flag(pipe_t src, pipe_t dst, int32_t id, ASC_AT) { ascendsim::record("set_flag", at, src, dst, id); }
inline void wait_flag(pipe_t src, pipe_t dst, int32_t id, ASC_AT) { ascendsim::record("wait_flag", at, src, dst, id); }
inline void pipe_barrier(pipe_t pipe, ASC_AT) { ascendsim::record("PipeBarrier", at, pipe); }

namespace AscendC {

using TEventID = int8_t;

template <HardEvent event>
void SetFlag(int32_t id, ASC_AT) {
  ascendsim::record("SetFlag", at, event, id);
}
template <HardEvent event>
void WaitFlag(int32_t id, ASC_AT) {
  ascendsim::record("WaitFlag", at, event, id);
}
template <pipe_t pipe>
void PipeBarrier(ASC_AT) {
  pipe_barrier(pipe, at);
}

template <pipe_t src, pipe_t dst>
struct TQueSync {
  void SetFlag(TEventID id, ASC_AT) { set_flag(src, dst, id, at); }
  void WaitFlag(TEventID id, ASC_AT) { wait_flag(src, dst, id, at); }
};

template <uint8_t mode, pipe_t pipe>
void CrossCoreSetFlag(uint16_t id, ASC_AT) {
  ascendsim::record("CrossCoreSetFlag", at, mode, pipe, id);
}
template <uint8_t mode = 0, pipe_t pipe = PIPE_S>
void CrossCoreWaitFlag(uint16_t id, ASC_AT) {
  ascendsim::record("CrossCoreWaitFlag", at, mode, pipe, id);
}

enum class MemDsbT { ALL, DDR, UB, SEQ };
// S is done with each of its own accesses before it goes on.
template <MemDsbT>
void DataSyncBarrier() {}
template <pipe_t = PIPE_MTE3, pipe_t = PIPE_FIX>
void SetNextTaskStart() {}
inline void WaitPreTaskEnd() {}

using MutexID = uint8_t;

}  // namespace AscendC

namespace ascendsim {

struct Mutexes {
  static constexpr int count = 28;
  bool taken[count], locked[count];
  int64_t unlocks[count];

  static void turn(bool locks, pipe_t pipe, int id, At at) {
    // No queue is long enough for a lock to meet the unlock of a turn that is so much later.
    static const int64_t turns = 4 * device_value("queue_depth");
    const char* name = locks ? "Mutex::Lock" : "Mutex::Unlock";
    auto& own = unit_state<Mutexes>();
    if (id >= count) fail("limit", at, "%s: the id is %d, but the ids are 0 to %d", name, id, count - 1);
    if (std::exchange(own.locked[id], locks) == locks) {
      fail(locks ? "deadlock" : "operand", at, "%s: mutex %d is %s. Pair each Lock with an Unlock on the same pipe",
           name, id, locks ? "still locked" : "not locked");
    }
    record(name, at, pipe, id, (locks ? own.unlocks[id] - 1 : own.unlocks[id]++) % turns);
  }
};

}  // namespace ascendsim

namespace AscendC {

struct Mutex {
  template <pipe_t pipe>
  static void Lock(MutexID id, ASC_AT) {
    ascendsim::Mutexes::turn(true, pipe, id, at);
  }
  template <pipe_t pipe>
  static void Unlock(MutexID id, ASC_AT) {
    ascendsim::Mutexes::turn(false, pipe, id, at);
  }
};

inline MutexID AllocMutexID(ASC_AT) {
  auto& taken = ascendsim::unit_state<ascendsim::Mutexes>().taken;
  for (bool& each : taken) {
    if (!std::exchange(each, true)) return &each - taken;
  }
  ascendsim::fail("limit", at, "AllocMutexID: all 28 ids are taken. Give one back with ReleaseMutexID");
}
inline void ReleaseMutexID(MutexID id) {
  ascendsim::unit_state<ascendsim::Mutexes>().taken[id % ascendsim::Mutexes::count] = false;
}

}  // namespace AscendC
