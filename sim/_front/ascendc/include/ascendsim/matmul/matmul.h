// `Matmul` as kernels see it.
#pragma once

#include "object.h"

namespace ascendsim::mm {

#ifdef ASCENDC_CUBE_ONLY
constexpr bool SERVES_VEC_UNITS = false;
#else
constexpr bool SERVES_VEC_UNITS = true;
#endif

template <class A, class B, class C, class Bias, const auto& config, bool may_serve>
class Typed {
  using SrcA = typename A::T;
  using SrcB = typename B::T;
  using Dst = typename C::T;
  using Sum = std::conditional_t<std::is_integral_v<SrcA> || Element<SrcA>::bits == 4, int32_t, float>;

 public:
  static constexpr bool serves = may_serve;  // once REGIST_MATMUL_OBJ has named it
  Object object;

  Typed() {
    const auto in = [](TPosition position, Hardware memory) { return memory_of(position) == memory; };
    if constexpr (may_serve && (A::pos == TPosition::TSCM || B::pos == TPosition::TSCM)) (void)tscm_is_open<void>;
    object.kind = {A::format,
                   B::format,
                   C::format,
                   AscendC::LocalTensor<Sum>(),
                   AscendC::LocalTensor<Dst>(),
                   Element<SrcA>::bits,
                   in(A::pos, Hardware::L1),
                   in(B::pos, Hardware::L1),
                   in(C::pos, Hardware::UB),
                   A::ibShare && B::ibShare,
                   {A::layout, B::layout, C::layout}};
    if constexpr (std::is_base_of_v<TCubeTiling, std::decay_t<decltype(config)>>) {
      object.cube.t = config, object.cube.config = config.cfg;
    } else {
      object.cube.config = config;
    }
  }

  void Init(const TCubeTiling* tiling, AscendC::TPipe* pipe = nullptr, ASC_AT) {
    pipe = pipe ? pipe : GetTPipePtr();
    object.start(tiling, pipe ? &pipe->pool : nullptr, at);
  }
  void SetSubBlockIdx(uint8_t) {}
  uint8_t GetSubBlockIdx() const { return block.sub_block; }
  void End(ASC_AT) { object.end(at); }

  void SetTensorA(G<SrcA> a, bool transposed = false, ASC_AT) { object.set_operand(false, a, transposed, at); }
  void SetTensorB(G<SrcB> b, bool transposed = false, ASC_AT) { object.set_operand(true, b, transposed, at); }
  void SetTensorA(L<SrcA> a, bool transposed = false, ASC_AT) { staging().set_operand(false, a, transposed, at); }
  void SetTensorB(L<SrcB> b, bool transposed = false, ASC_AT) { staging().set_operand(true, b, transposed, at); }
  void SetBias(G<typename Bias::T> bias, ASC_AT) { object.set_bias(bias, at); }
  void SetBias(L<typename Bias::T> bias, ASC_AT) { staging().set_bias(bias, at); }
  void DisableBias() { object.job.bias = {}; }
  void ClearBias() { DisableBias(); }

  void SetOrgShape(int m, int n, int k) { SetOrgShape(m, n, k, k); }
  void SetOrgShape(int m, int n, int ka, int kb, int kc = 0) { object.set_original(m, n, ka, kb, kc); }
  void SetSingleShape(int m, int n, int k, ASC_AT) { object.set_shape(m, n, k, at); }
  void SetTail(int m = -1, int n = -1, int k = -1, ASC_AT) { object.set_shape(m, n, k, at); }
  void SetHF32(bool on = false, int32_t tiesToZero = 0) { object.job.hf32 = on, object.job.ties_to_zero = tiesToZero; }
  void SetQuantScalar(uint64_t word) { object.job.scale = word, object.job.has_scale = true, object.job.scales = {}; }
  void SetQuantVector(G<uint64_t> words) { object.job.scales = words; }
  void SetLocalWorkspace(L<uint8_t>) {}
  template <class T>
  void SetWorkspace(G<T> workspace) {
    object.async_area = workspace;
  }
  template <class T>
  void SetWorkspace(const T* workspace, int) {
    SetWorkspace(global_at(const_cast<T*>(workspace)));
  }

  template <bool sync = true>
  bool Iterate(bool enPartialSum = false, ASC_AT) {
    if constexpr (!sync) staging();
    return object.iterate(enPartialSum, !sync, at);
  }
  template <bool sync = true, class T>
  bool Iterate(bool, L<T>, ASC_AT) {
    fail("unsupported", at, "Iterate: ascendsim does not simulate a result in your own CO1 tensor. Use GetTensorC");
  }
  template <bool sync = true>
  void GetTensorC(G<Dst> c, uint8_t enAtomic = 0, bool enSequentialWrite = false, ASC_AT) {
    object.get_tile(c, enAtomic, enSequentialWrite, at);
  }
  template <bool sync = true>
  void GetTensorC(L<Dst> c, uint8_t enAtomic = 0, bool enSequentialWrite = false, ASC_AT) {
    staging().get_tile(c, enAtomic, enSequentialWrite, at);
  }
  template <bool sync = true>
  AscendC::GlobalTensor<Dst> GetTensorC(uint8_t = 0, bool = false, ASC_AT) {
    return global_at((Dst*)object.next_ahead(at).pointer);
  }
  template <bool sync = true>
  void IterateAll(G<Dst> c, uint8_t enAtomic = 0, bool enSequentialWrite = false, bool waitIterateAll = false, ASC_AT) {
    object.iterate_all(c, enAtomic, enSequentialWrite, sync, waitIterateAll, at);
  }
  template <bool sync = true>
  void IterateAll(L<Dst> c, uint8_t enAtomic = 0, ASC_AT) {
    staging().iterate_all(c, enAtomic, false, sync, false, at);
  }
  void WaitIterateAll(ASC_AT) { object.wait_for_all(at); }

  template <bool sync = true, bool waitIterateBatch = false>
  void IterateBatch(G<Dst> c, uint32_t batchA, uint32_t batchB, bool enSequentialWrite, uint32_t strideA = 0,
                    uint32_t strideB = 0, uint32_t = 0, bool enPartialSum = false, uint8_t enAtomic = 0, ASC_AT) {
    if (enSequentialWrite || enPartialSum)
      fail("unsupported", at, "IterateBatch: ascendsim does not simulate enSequentialWrite or enPartialSum here");
    object.iterate_batches(c, {1, batchA, batchB, strideA, strideB}, enAtomic, sync, waitIterateBatch, at);
  }
  template <bool sync = true>
  void IterateBatch(L<Dst>, uint32_t, uint32_t, bool, uint32_t = 0, uint32_t = 0, uint32_t = 0, bool = false,
                    uint8_t = 0, ASC_AT) {
    fail("unsupported", at, "IterateBatch: ascendsim does not simulate batches into UB. Store the results in GM");
  }
  template <bool sync = true, bool waitIterateBatch = false>
  void IterateNBatch(uint32_t loops, uint32_t batchA, uint32_t batchB, bool enSequentialWrite, uint32_t strideA = 0,
                     uint32_t strideB = 0, uint32_t = 0, ASC_AT) {
    if (enSequentialWrite) fail("unsupported", at, "IterateNBatch: ascendsim does not simulate enSequentialWrite here");
    if (!object.async_area.type) fail("operand", at, "IterateNBatch: it has nowhere to store. Call SetWorkspace first");
    const auto c = global_at((Dst*)object.async_area.pointer);
    object.iterate_batches(c, {loops, batchA, batchB, strideA, strideB}, 0, sync, true, at);
  }
  template <bool sync = true>
  AscendC::GlobalTensor<Dst> GetBatchTensorC(uint32_t, uint32_t, bool = false, ASC_AT) {
    return global_at((Dst*)object.next_batch(at).pointer);
  }
  void WaitIterateBatch(ASC_AT) { object.wait_for_batches(at); }

 private:
  Object& staging() {
    if constexpr (may_serve) object.workspace = matmul_workspace<void>;
    return object;
  }
};

inline void start_all(At, AscendC::TPipe*) {}
template <class First, class... Rest>
void start_all(At at, AscendC::TPipe* pipe, First& first, const TCubeTiling* tiling, Rest&&... rest) {
  first.object.kind.is_served = First::serves;
  first.object.peers = 1 + sizeof...(rest) / 2;
  first.Init(tiling, pipe, at);
  start_all(at, pipe, rest...);
}
// The tiling of a lone object may come later, with Init.
template <class Only>
void start_all(At, AscendC::TPipe*, Only& only) {
  only.object.kind.is_served = Only::serves;
}

template <class First, class... Rest>
Client enlist(At at, AscendC::TPipe* pipe, const void*, First& first, Rest&&... rest) {
  const bool is_served = First::serves;
  if (is_served) record("Matmul/serve", at, block.index);
  start_all(at, pipe, first, rest...);
  return {at, is_served};
}

}  // namespace ascendsim::mm

namespace AscendC {

template <auto copyOut = nullptr, auto copyA = nullptr, auto copyB = nullptr>
struct MatmulCallBackFunc {
  static_assert(copyOut == nullptr && copyA == nullptr && copyB == nullptr,
                "ascendsim does not simulate the callbacks of MatmulCallBackFunc");
};

template <class A, class B, class C, class Bias = C, const auto& config = CFG_NORM,
          class Callbacks = MatmulCallBackFunc<>, size_t = sizeof(Callbacks)>
using MatmulImpl = ascendsim::mm::Typed<A, B, C, Bias, config, false>;
template <class A, class B, class C, class Bias = C, const auto& config = CFG_NORM,
          class Callbacks = MatmulCallBackFunc<>, size_t = sizeof(Callbacks)>
using Matmul = ascendsim::mm::Typed<A, B, C, Bias, config, ascendsim::mm::SERVES_VEC_UNITS>;

}  // namespace AscendC

namespace matmul {
using namespace AscendC;
}

// A cube that serves its vec units does nothing else in the kernel.
#define REGIST_MATMUL_OBJ(...)                                                                                  \
  const ::ascendsim::mm::Client ASC_CLIENT(__LINE__) = ::ascendsim::mm::enlist(::ascendsim::At(), __VA_ARGS__); \
  if (ASC_CLIENT(__LINE__).is_served && ::ascendsim::block.on_cube) return
#define ASC_CLIENT(line) ASC_JOINED(asc_client_, line)
#define ASC_JOINED(a, b) a##b
#define REGIST_MATMUL_OBJ_STATIC REGIST_MATMUL_OBJ
