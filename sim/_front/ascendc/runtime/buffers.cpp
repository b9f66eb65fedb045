// On-chip buffers, queues and event ids.
#include <algorithm>
#include <map>
#include <tuple>

#include "runtime.h"

namespace ascendsim {
namespace {

struct Buffer {
  TPosition position;
  int64_t address, slot_bytes;
  int slots;
  At at;
};
std::vector<Buffer> buffers(1);
struct UnitBuffers : std::vector<int> {};  // in the order of their first declaration

// No system puts a mapping here. Each memory has 4 GB.
constexpr uint64_t ON_CHIP = uint64_t(1) << 44;

struct EventIds {
  uint8_t taken[int(HardEvent::MAX)];
};

struct Events {
  HardEvent forward, backward;
};

Events events_between(TPosition source, TPosition target) {
  using E = HardEvent;
  const Hardware from = memory_of(source), to = memory_of(target);
  if (from == Hardware::L0C) return {E::M_FIX, E::FIX_M};
  if (from == Hardware::L1)
    return to == Hardware::FIXBUF ? Events{E::MTE1_FIX, E::FIX_MTE1} : Events{E::MTE1_M, E::M_MTE1};
  if (from == Hardware::UB) {
    if (to == Hardware::GM) return {E::V_MTE3, E::MTE3_V};
    return to == Hardware::L1 ? Events{E::MTE3_MTE1, E::MTE1_MTE3} : Events{E::MTE2_MTE3, E::MTE3_MTE2};
  }
  if (to == Hardware::UB) return {E::MTE2_V, E::V_MTE2};
  return to == Hardware::L1 ? Events{E::MTE2_MTE1, E::MTE1_MTE2} : Events{E::MTE2_M, E::M_MTE2};
}

// A chip with mutexes guards each buffer of a vec unit's queues with one, and so takes no event id.
constexpr int OWN_ID = 1 << 8;

void record_flag(const char* name, const Slot& slot, const Slot::Flag& flag, At at) {
  begin_record(name, at);
  put(flag.event), put(flag.id == OWN_ID ? -1 : flag.id), put_local(slot.local, "uint8"), put(&flag == &slot.filled);
  end_record();
}

void wait(Slot& slot, Slot::Flag& flag, At at) {
  if (flag.id < 0) return;
  record_flag("WaitFlag/queue", slot, flag, at);
  mark_event_id(flag.event, flag.id, false);
  flag.id = -1;
}

void set(Slot& slot, Slot::Flag& flag, HardEvent event, At at) {
  static const bool has_mutexes = device_value("has_mutexes");
  flag = {event, has_mutexes && !block.on_cube ? OWN_ID : free_event_id(event, at)};
  mark_event_id(event, flag.id, true);
  record_flag("SetFlag/queue", slot, flag, at);
}

Slot& slot_of(const Local& local, const char* call, At at) {
  if (!local.slot) fail("queue", at, "%s: this tensor is not a queue's. Get it from AllocTensor or DeQue", call);
  return *local.slot;
}

int64_t whole_blocks(int64_t bytes) { return (bytes + 31) / 32 * 32; }

Local take_tscm(int64_t bytes, int number, bool is_shared, At at) {
  VecL1& l1 = unit_state<VecL1>();
  l1.high_bytes += bytes * number * (is_shared ? 1 : block.ratio);
  const int64_t start = device_value("l1_bytes") - l1.high_bytes;
  if (start < l1.low_bytes) {
    fail("capacity", at,
         "InitBuffer: with Matmul's own tiles, and a buffer for each vec unit, this is %lld bytes more than L1 has. "
         "Call it before REGIST_MATMUL_OBJ, or use smaller tiles",
         (long long)(l1.low_bytes - start));
  }
  return declare(TPosition::TSCM, start + bytes * number * block.sub_block * !is_shared, bytes, number, at);
}

}  // namespace

bool takes_tscm;

Local declare(TPosition position, int64_t address, int64_t slot_bytes, int slots, At at) {
  static std::map<std::tuple<TPosition, int64_t, int64_t, int, const char*, int>, int> numbers;
  const auto [entry, is_new] =
      numbers.try_emplace({position, address, slot_bytes, slots, at.file, at.line}, buffers.size());
  const Local local{entry->second, 0, address, slot_bytes, position};
  if (is_new) {
    buffers.push_back({position, address, slot_bytes, slots, at});
    if (in_kernel()) begin_record("declare", at), put_local(local, "uint8"), end_record();
  }
  auto& own = unit_state<UnitBuffers>();
  if (is_new || std::find(own.rbegin(), own.rend(), entry->second) == own.rend()) own.push_back(entry->second);
  last_line = at;
  return local;
}

std::string describe_buffer(int number) {
  if (!number) return "null";
  const Buffer& buffer = buffers[number];
  std::string text = "[";
  for (int64_t value :
       {int64_t(memory_of(buffer.position)), buffer.address, buffer.slot_bytes, int64_t(buffer.slots)}) {
    text += std::to_string(value) + ",";
  }
  return text + json(buffer.at) + "]";
}

int64_t slot_start(const Local& local) {
  return buffers[local.buffer].address + local.index * buffers[local.buffer].slot_bytes;
}

uint64_t pointer_to(const Local& local) {
  return ON_CHIP + (uint64_t(memory_of(local.position)) << 32) + local.address;
}

bool is_on_chip(const void* pointer) { return uint64_t(pointer) - ON_CHIP < uint64_t(Hardware::MAX) << 32; }

Local local_at(uint64_t pointer, At at) {
  const Hardware memory = pointer >> 32 ? Hardware(pointer >> 32) : Hardware::UB;
  const int64_t address = uint32_t(pointer);
  const auto& own = unit_state<UnitBuffers>();
  for (auto number = own.rbegin(); number != own.rend(); ++number) {
    const Buffer& buffer = buffers[*number];
    const int64_t offset = address - buffer.address;
    if (memory_of(buffer.position) != memory || offset < 0 || offset >= std::max(buffer.slots, 1) * buffer.slot_bytes)
      continue;
    return {*number, int(offset / buffer.slot_bytes), address, buffer.slot_bytes - offset % buffer.slot_bytes,
            buffer.position};
  }
  return declare(TPosition::VECCALC, address, device_value("ub_bytes") - address, 0, at);
}

int free_event_id(HardEvent event, At at) {
  const int id = __builtin_ctz(~unsigned(unit_state<EventIds>().taken[int(event)]));
  if (id < 8) return id;
  record("no event id", at, event);
  for (;;) pause_unit(UNIT_ENDED);
}

void mark_event_id(HardEvent event, int id, bool taken) {
  if (id < 0 || id >= 8) return;
  uint8_t& ids = unit_state<EventIds>().taken[int(event)];
  ids = (ids & ~(1 << id)) | taken << id;
}

void reset_event_ids() { unit_state<EventIds>() = {}; }

TPosition Queue::position() const {
  return memory_of(target) == Hardware::GM || memory_of(source) == Hardware::L0C ? source : target;
}

Local Queue::allocate(At at) {
  if (!count) fail("queue", at, "AllocTensor: this queue has no buffers. Call InitBuffer for it first");
  if (!has_idle()) {
    begin_record("no free buffer", at), put_local(slots->local, "uint8"), end_record();
    for (;;) pause_unit(UNIT_ENDED);
  }
  while (slots[cursor].taken) cursor = (cursor + 1) % count;
  Slot& slot = slots[cursor];
  cursor = (cursor + 1) % count;
  slot.taken = true;
  wait(slot, slot.freed, at);
  return slot.local;
}

void Queue::push(const Local& local, TPosition from, TPosition to, At at) {
  Slot& slot = slot_of(local, "EnQue", at);
  if (slot.filled.id >= 0) fail("queue", at, "EnQue: this tensor was queued before, and no DeQue has taken it since");
  if (length >= (depth ? std::min(depth, 64) : 64)) {
    fail("queue", at,
         "EnQue: the queue already holds as many tensors as its depth, %d. DeQue one first, or raise the depth", depth);
  }
  set(slot, slot.filled, events_between(from, to).forward, at);
  queued[length++] = &slot;
}

Local Queue::pop(Slot* which, At at) {
  if (!length) fail("queue", at, "DeQue: the queue is empty. Each DeQue needs an EnQue before it");
  Slot** place = depth ? queued : std::find(queued, queued + length, which);
  if (place == queued + length) place = queued;
  Slot& slot = **place;
  std::copy(place + 1, queued + length--, place);
  wait(slot, slot.filled, at);
  return slot.local;
}

void Queue::release(const Local& local, At at) {
  Slot& slot = slot_of(local, "FreeTensor", at);
  if (!slot.taken) fail("queue", at, "FreeTensor: this tensor's buffer is free already. Free each tensor once");
  slot.taken = false;
  set(slot, slot.freed, events_between(source, target).backward, at);
}

void Queue::drain(At at) {
  for (int i = 0; i < count; ++i) wait(slots[i], slots[i].freed, at);
}

bool Queue::has_idle() const {
  return std::any_of(slots, slots + count, [](const Slot& slot) { return !slot.taken; });
}

void Pool::place(TPosition position, int64_t address, int64_t bytes) {
  start[int(memory_of(position))] = next[int(memory_of(position))] = address;
  end = address + whole_blocks(bytes);
}

int64_t Pool::reserve(TPosition position, int64_t bytes, At at) {
  int64_t& address = next[int(memory_of(position))];
  if ((address += whole_blocks(bytes)) > end) {
    fail("capacity", at, "this takes the pool %lld bytes past its size. Give InitBufPool more",
         (long long)(address - end));
  }
  return address - whole_blocks(bytes);
}

Local Pool::take(TPosition position, int64_t bytes, int number, At at) {
  return declare(position, reserve(position, whole_blocks(bytes) * number, at), whole_blocks(bytes), number, at);
}

void Pool::give(Queue& queue, int number, int64_t bytes, At at) {
  if (!number) fail("queue", at, "InitBuffer: a queue needs at least one buffer");
  if (count + number > 64)
    fail("limit", at, "InitBuffer: a pipe holds at most 64 buffers, and this makes %d", count + number);
  const bool is_lent = queue.position() == TPosition::TSCM && !block.on_cube && takes_tscm;
  Local local =
      is_lent ? take_tscm(whole_blocks(bytes), number, queue.is_shared, at) : take(queue.position(), bytes, number, at);
  queue.slots = slots + count, queue.count = number, queue.cursor = queue.length = 0;
  for (; local.index < number; ++local.index, local.address += local.bytes) {
    local.slot = &slots[count++];
    *local.slot = {local, false, 0, {}, {}};
  }
}

void Pool::reset(At at) {
  for (int i = 0; i < count; ++i) wait(slots[i], slots[i].freed, at);
  std::copy(start, start + int(Hardware::MAX), next);
  count = 0;
}

}  // namespace ascendsim
