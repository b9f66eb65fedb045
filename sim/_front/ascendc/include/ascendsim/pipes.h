// `TPipe`, queues and buffers.
#pragma once

#include "sync.h"
#include "tensors.h"

namespace AscendC {
class TPipe;
}

inline AscendC::TPipe* GetTPipePtr() { return ascendsim::unit_state<AscendC::TPipe*>(); }

namespace ascendsim {

// The other end of a `TQue` at this position.
constexpr TPosition source_of(TPosition position) {
  switch (position) {
    case TPosition::A2: return TPosition::A1;
    case TPosition::B2:
    case TPosition::C2PIPE2GM: return TPosition::B1;
    case TPosition::C2: return TPosition::C1;
    case TPosition::VECOUT:
    case TPosition::VECCALC:
    case TPosition::CO1: return position;
    default: return TPosition::GM;
  }
}

constexpr TPosition target_of(TPosition position) {
  return position == TPosition::VECOUT ? TPosition::GM : position == TPosition::CO1 ? TPosition::CO2 : position;
}

template <class Mask>
constexpr bool is_grouped(Mask mask) {
  if constexpr (std::is_pointer_v<Mask>) {
    return mask->scmBlockGroup;
  } else {
    return mask & 4;
  }
}

}  // namespace ascendsim

namespace AscendC {

struct TQueConfig {
  bool nd2nz = false, nz2nd = false, scmBlockGroup = false;
  uint32_t bufferLen = 0, bufferNumber = 0, consumerSize = 0;
  TPosition consumer[8] = {};
  bool enableStaticEvtId = false, enableLoopQueue = false;
};

using TBufHandle = ascendsim::Slot*;

template <TPosition src, TPosition dst, int32_t depth, auto mask = 0>
class TQueBind {
 public:
  ascendsim::Queue queue{src, dst, depth, ascendsim::is_grouped(mask)};

  template <class T>
  LocalTensor<T> AllocTensor(ASC_AT) {
    return LocalTensor<T>(queue.allocate(at));
  }
  template <class T>
  void AllocTensor(LocalTensor<T>& tensor, ASC_AT) {
    tensor = AllocTensor<T>(at);
  }
  template <class T>
  bool EnQue(const LocalTensor<T>& tensor, ASC_AT) {
    return EnQue<src, dst>(tensor, at);
  }
  template <TPosition from, TPosition to, class T>
  bool EnQue(const LocalTensor<T>& tensor, ASC_AT) {
    return queue.push(tensor.local, from, to, at), true;
  }
  template <class T>
  LocalTensor<T> DeQue(ASC_AT) {
    return LocalTensor<T>(queue.pop(nullptr, at));
  }
  template <TPosition from, TPosition to, class T>
  LocalTensor<T> DeQue(ASC_AT) {
    return DeQue<T>(at);
  }
  template <class T>
  void DeQue(LocalTensor<T>& tensor, ASC_AT) {
    tensor = LocalTensor<T>(queue.pop(tensor.local.slot, at));
  }
  template <class T>
  void FreeTensor(const LocalTensor<T>& tensor, ASC_AT) {
    queue.release(tensor.local, at);
  }
  void FreeAllEvent(ASC_AT) { queue.drain(at); }

  // For a pool of the user's own, which places each buffer itself.
  void InitStartBufHandle(TBufHandle first, uint8_t number, uint32_t) { queue.slots = first, queue.count = number; }
  void InitBufHandle(void*, uint32_t index, TBufHandle first, uint32_t address, uint32_t bytes, ASC_AT) {
    first[index] = {ascendsim::declare(queue.position(), address, bytes, 1, at)};
    first[index].local.slot = first + index;
  }

  bool HasTensorInQue() const { return queue.length > 0; }
  bool VacantInQue() const { return queue.length < depth; }
  bool HasIdleBuffer() const { return queue.has_idle(); }
  int32_t GetTensorCountInQue() const { return queue.length; }
};

template <TPosition position, int32_t depth, auto mask = 0>
class TQue : public TQueBind<ascendsim::source_of(position), ascendsim::target_of(position), depth, mask> {};

template <TPosition position, int32_t depth = 1, auto mask = 0>
using TSCM = TQueBind<position, TPosition::TSCM, depth, mask>;

template <TPosition position = TPosition::LCM>
class TBuf {
 public:
  ascendsim::Local local;

  template <class T>
  LocalTensor<T> Get() const {
    return LocalTensor<T>(local);
  }
  template <class T>
  LocalTensor<T> Get(uint32_t count) const {
    return GetWithOffset<T>(count, 0);
  }
  template <class T>
  LocalTensor<T> GetWithOffset(uint32_t count, uint32_t offset) const {
    LocalTensor<T> tensor(local);
    tensor.local.address += offset;
    tensor.SetSize(count);
    return tensor;
  }
  template <class T>
  LocalTensor<T> AllocTensor() const {
    return Get<T>();
  }
  template <class T>
  void FreeTensor(const LocalTensor<T>&) const {}
  void InitStartBufHandle(TBufHandle, uint8_t, uint32_t) {}
  void InitBufHandle(void*, uint32_t, TBufHandle, uint32_t address, uint32_t bytes, ASC_AT) {
    local = ascendsim::declare(position, address, bytes, 1, at);
  }
};

}  // namespace AscendC

namespace ascendsim {

// What a pipe and a pool have in common.
class Allocator {
 public:
  Pool pool;

  template <TPosition src, TPosition dst, int32_t depth, auto mask>
  bool InitBuffer(AscendC::TQueBind<src, dst, depth, mask>& queue, uint8_t number, uint32_t bytes, ASC_AT) {
    return pool.give(queue.queue, number, bytes, at), true;
  }
  template <TPosition position>
  bool InitBuffer(AscendC::TBuf<position>& buffer, uint32_t bytes, ASC_AT) {
    return buffer.local = pool.take(position, bytes, 1, at), true;
  }
  template <class Part>
  bool InitBufPool(Part& part, uint32_t bytes, ASC_AT) {
    return part.pool.place(Part::poolPos, pool.reserve(Part::poolPos, bytes, at), bytes), true;
  }
  template <class Part, class Other>
  bool InitBufPool(Part& part, uint32_t bytes, Other& shared) {
    return part.pool.place(Part::poolPos, shared.pool.start[int(memory_of(Other::poolPos))], bytes), true;
  }
};

}  // namespace ascendsim

namespace AscendC {

template <TPosition position, uint32_t buffers = 4>
class TBufPool : public ascendsim::Allocator {
 public:
  static constexpr TPosition poolPos = position;

  void Reset(ASC_AT) { pool.reset(at); }
};

#define EXTERN_IMPL_BUFPOOL(Pool_, position, buffers)                                            \
 public:                                                                                         \
  static constexpr AscendC::TPosition poolPos = position;                                        \
  ascendsim::Pool pool;                                                                          \
  void Init() {}                                                                                 \
  void Reset(ASC_AT) { pool.reset(at); }                                                         \
  AscendC::TBufHandle GetBufHandle(uint8_t index) { return pool.slots + index; }                 \
  uint32_t GetCurAddr() const { return pool.next[int(ascendsim::memory_of(poolPos))]; }          \
  void SetCurAddr(uint32_t address) { pool.next[int(ascendsim::memory_of(poolPos))] = address; } \
  uint8_t GetCurBufSize() const { return pool.count; }                                           \
  void SetCurBufSize(uint8_t count) { pool.count = count; }

class TPipe : public ascendsim::Allocator {
 public:
  TPipe(ASC_AT) : made_(at) { Init(at); }
  TPipe(const TPipe&) = delete;
  ~TPipe() { Destroy(made_); }

  void Init(ASC_AT) {
    if (!ascendsim::in_kernel() || open_) return;
    open_ = true;
    ascendsim::unit_state<TPipe*>() = this;
    ascendsim::reset_event_ids();
    for (int i = 0; i < cube_ids(); ++i) SetFlag<HardEvent::M_MTE1>(AllocEventID<HardEvent::M_MTE1>(at), at);
  }
  void Reset(ASC_AT) {
    pool.reset(at);
    ascendsim::record("InitSocState", at);
    ascendsim::reset_event_ids();
    for (int i = 0; i < cube_ids(); ++i) AllocEventID<HardEvent::M_MTE1>(at);
  }
  void Destroy(ASC_AT) {
    if (open_) DestroyWithoutPipeAll(at), PipeBarrier<PIPE_ALL>(at);
  }
  void DestroyWithoutPipeAll(ASC_AT) {
    if (!std::exchange(open_, false)) return;
    pool.reset(at);
    for (int i = 0; i < cube_ids(); ++i) WaitFlag<HardEvent::M_MTE1>(i, at);
  }

  template <HardEvent event>
  TEventID AllocEventID(ASC_AT) {
    const TEventID id = FetchEventID(event, at);
    ascendsim::mark_event_id(event, id, true);
    return id;
  }
  template <HardEvent event>
  void ReleaseEventID(TEventID id) {
    ascendsim::mark_event_id(event, id, false);
  }
  TEventID FetchEventID(HardEvent event, ASC_AT) { return ascendsim::free_event_id(event, at); }
  template <HardEvent event>
  TEventID FetchEventID(ASC_AT) {
    return FetchEventID(event, at);
  }

 private:
  // On the cube a pipe holds some M_MTE1 ids set for as long as it lives.
  static int cube_ids() { return ascendsim::block.on_cube ? 3 : 0; }
  ascendsim::At made_;
  bool open_ = false;
};

}  // namespace AscendC
