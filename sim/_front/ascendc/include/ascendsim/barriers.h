// Barriers of many units, and the calls that meet through a workspace in GM.
#pragma once

#include "sync.h"

namespace AscendC {

template <bool isAIVOnly = true>
void SyncAll(ASC_AT) {
  ascendsim::record("SyncAll", at, !isAIVOnly);
}

template <bool isAIVOnly = true>
void SyncAll(ascendsim::G<int32_t> workspace, ascendsim::L<int32_t>, int32_t usedCores = 0, ASC_AT) {
  if (!usedCores || !isAIVOnly || usedCores == GetBlockNum() * GetTaskRatio()) return SyncAll<isAIVOnly>(at);
  if (ascendsim::block.on_cube) return;
  const int own = GetBlockIdx();
  const char* label = "the SyncAll of block {0}";
  PipeBarrier<PIPE_ALL>(at);
  for (int other = 0; other < usedCores; ++other) ascendsim::record("SyncAll/post", at, workspace, label, own, other);
  for (int other = 0; other < usedCores; ++other) ascendsim::record("SyncAll/take", at, workspace, label, other, own);
}

template <bool isAIVOnly = true>
void IBSet(ascendsim::G<int32_t> workspace, ascendsim::L<int32_t>, int32_t block, int32_t id, ASC_AT) {
  if (isAIVOnly && ascendsim::block.on_cube) return;
  PipeBarrier<PIPE_ALL>(at);
  ascendsim::record("IBSet/post", at, workspace, "event {1} of block {0}", block, id);
}
template <bool isAIVOnly = true>
void IBWait(ascendsim::G<int32_t> workspace, ascendsim::L<int32_t>, int32_t block, int32_t id, ASC_AT) {
  if (isAIVOnly && ascendsim::block.on_cube) return;
  ascendsim::record("IBWait/take", at, workspace, "event {1} of block {0}", block, id);
  PipeBarrier<PIPE_ALL>(at);
}

inline void InitDetermineComputeWorkspace(ascendsim::G<int32_t>, ascendsim::L<int32_t>) {}
inline void WaitPreBlock(ascendsim::G<int32_t> workspace, ascendsim::L<int32_t>, ASC_AT) {
  if (ascendsim::block.on_cube) return;
  if (GetBlockIdx()) ascendsim::record("WaitPreBlock/take", at, workspace, "the turn of block {0}", GetBlockIdx());
  PipeBarrier<PIPE_ALL>(at);
}
inline void NotifyNextBlock(ascendsim::G<int32_t> workspace, ascendsim::L<int32_t>, ASC_AT) {
  if (ascendsim::block.on_cube) return;
  PipeBarrier<PIPE_ALL>(at);
  ascendsim::record("NotifyNextBlock/post", at, workspace, "the turn of block {0}", GetBlockIdx() + 1);
}

enum class PipeMode : uint8_t { SCALAR_MODE, MTE3_MODE };

template <PipeMode>
class GroupBarrier {
 public:
  GroupBarrier(uint8_t* workspace, uint32_t arrivers, uint32_t waiters)
      : workspace_(ascendsim::global_at(workspace)), arrivers_(arrivers), waiters_(waiters) {}
  void Arrive(uint32_t own, ASC_AT) {
    PipeBarrier<PIPE_ALL>(at);
    for (uint32_t i = 0; i < waiters_; ++i) ascendsim::record("Arrive/post", at, workspace_, label_, own, i, key());
  }
  void Wait(uint32_t own, ASC_AT) {
    for (uint32_t i = 0; i < arrivers_; ++i) ascendsim::record("Wait/take", at, workspace_, label_, i, own, key());
  }
  uint64_t GetWorkspaceLen() const { return std::max(arrivers_, waiters_) * 512; }

 private:
  uint64_t key() const { return uint64_t(workspace_.GetPhyAddr()); }
  static constexpr const char* label_ = "arrival {0} at the GroupBarrier";
  GlobalTensor<uint8_t> workspace_;
  uint32_t arrivers_, waiters_;
};

}  // namespace AscendC
