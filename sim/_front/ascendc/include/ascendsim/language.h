// What the vendor's compiler knows without any include. `__global__` and the kernel types are read from the text.
#pragma once

#include "core/unit.h"
#include "numbers.h"
#include "printing.h"

#define __aicore__
#define __host_aicore__
#define __host__
#define __simd_callee__
#define __gm__
#define __ubuf__
#define __local_mem__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __fbuf__
#define __inout_pipe__(...)
#define __in_pipe__(...)
#define __out_pipe__(...)
#define __schedmode__(...)
#define __force_inline__ inline
#define __forceinline__ inline
#define GM_ADDR __gm__ uint8_t*

namespace AscendC {
constexpr int32_t MIX = 0, AIC = 1, AIV = 2;
}

#if defined(__DAV_CUBE__) || defined(__DAV_VEC__)
constexpr int32_t g_coreType = ASC_CUBE_BUILD ? AscendC::AIC : AscendC::AIV;
#define ASC_ON(side) constexpr(g_coreType == AscendC::side)
#else
#define ASC_ON(side) (::ascendsim::block.on_cube == (AscendC::side == AscendC::AIC))
#endif
#define ASCEND_IS_AIC ASC_ON(AIC)
#define ASCEND_IS_AIV ASC_ON(AIV)
#define ASCEND_IS_NOT_AIC ASC_ON(AIV)
#define ASCEND_IS_NOT_AIV ASC_ON(AIC)

inline const int64_t& block_idx = ascendsim::block.index;
inline const int64_t& block_num = ascendsim::block.count;
inline int64_t get_block_idx() { return block_idx; }
inline int64_t get_block_num() { return block_num; }
inline int64_t get_subblockid() { return ascendsim::block.sub_block; }
inline int64_t get_subblockdim() { return ascendsim::block.ratio; }

enum KernelMetaType {
  KERNEL_TYPE_AIV_ONLY,
  KERNEL_TYPE_AIC_ONLY,
  KERNEL_TYPE_MIX_AIV_1_0,
  KERNEL_TYPE_MIX_AIC_1_0,
  KERNEL_TYPE_MIX_AIC_1_1,
  KERNEL_TYPE_MIX_AIC_1_2
};
inline void KERNEL_TASK_TYPE_DEFAULT(KernelMetaType) {}
inline void KERNEL_TASK_TYPE(uint64_t, KernelMetaType) {}

ASC_UNSCOPED_ENUM(pipe_t, PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL, PIPE_FIX = 10)
enum event_t : int32_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

// Built into the vendor's compiler. The empty packs let any other function of these names win.
namespace ascendsim::builtins {
template <class A, class B, class... None>
constexpr std::common_type_t<A, B> min(A a, B b, None...) {
  return b < a ? b : a;
}
template <class A, class B, class... None>
constexpr std::common_type_t<A, B> max(A a, B b, None...) {
  return a < b ? b : a;
}
template <class T, class... None>
constexpr bool likely(const T& condition, None...) {
  return bool(condition);
}
template <class T, class... None>
constexpr bool unlikely(const T& condition, None...) {
  return bool(condition);
}
using std::abs;
}  // namespace ascendsim::builtins
using namespace ascendsim::builtins;
