// Where a block runs, and the state that it starts from.
#pragma once

#include "core/unit.h"

inline uint8_t* GetSysWorkSpacePtr() { return ascendsim::system_workspace; }

namespace AscendC {

using ::GetSysWorkSpacePtr;
inline void SetSysWorkspace(uint8_t* workspace) { ascendsim::system_workspace = workspace; }
inline uint8_t* GetUserWorkspace(uint8_t* workspace) { return workspace + (16 << 20); }

inline int64_t GetSystemCycle(ASC_AT) { return ascendsim::record("GetSystemCycle", at), 0; }

inline int64_t GetBlockNum() { return ascendsim::block.count; }
inline int64_t GetSubBlockIdx() { return ascendsim::block.sub_block; }
inline int64_t GetTaskRatio() { return ascendsim::block.ratio; }
inline int64_t GetTaskRation() { return GetTaskRatio(); }
inline int64_t GetSubBlockNum() { return GetTaskRatio(); }
inline int64_t GetBlockIdx() { return ascendsim::block.index * GetTaskRatio() + GetSubBlockIdx(); }

inline void InitSocState(ASC_AT) { ascendsim::record("InitSocState", at); }

}  // namespace AscendC
