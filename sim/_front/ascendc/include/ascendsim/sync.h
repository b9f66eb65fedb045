// Flags and barriers.
#pragma once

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

}  // namespace AscendC
