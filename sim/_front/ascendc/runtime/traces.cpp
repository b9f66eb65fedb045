// A trace holds no absolute address and no scalar's value, so calls on other buffers and numbers share it.
#include <cstring>
#include <functional>
#include <map>
#include <string_view>
#include <unordered_set>

#include "ascendsim/core/trace.h"
#include "runtime.h"

namespace ascendsim {

int open_traces;

namespace {

// Each is followed by two words.
enum Word : int64_t { STEP, PLACE, REGISTER, PARTS, CONSTANT, NAMED, DTYPE, POINTER, COUNT, GIVEN };
struct Entry {
  int64_t word, first, second;
};
constexpr size_t MOST_STEPS = 400000, RECENT_SCALARS = 16;

struct View {
  Local local;  // from the first block that was touched
  int64_t low, high;
};

struct Trace {
  int depth = 0;
  bool is_open = false, feeds_scalars = false;
  const char* name = nullptr;
  At at, step_at;
  size_t steps = 0;
  std::vector<Entry> entries;
  std::vector<const void*> registers;
  std::vector<View> views;
  std::vector<Scalar> scalars;
  Local last;
};
Trace* tracing;  // null on the cube, where register functions do nothing

void append(Word word, int64_t first, int64_t second = 0) {
  if (tracing) tracing->entries.push_back({word, first, second});
}

// The distinct instructions, then each step as the number of its instruction and its own values.
void send_trace(const std::vector<Entry>& entries, uint64_t identity, At at) {
  begin_record("register trace", at), put_unsigned(identity), open_group(nullptr);
  std::map<std::string, size_t> numbers;
  std::string steps;
  for (size_t start = 0, end; start < entries.size(); start = end) {
    std::string form, values;
    for (end = start; end == start || (end < entries.size() && entries[end].word != STEP); ++end) {
      const Entry& entry = entries[end];
      form.append(reinterpret_cast<const char*>(&entry), entry.word < POINTER ? sizeof entry : sizeof entry.word);
      if (entry.word >= POINTER) values += " " + std::to_string(entry.first);
      if (entry.word == POINTER) values += " " + std::to_string(entry.second);
    }
    const auto [known, is_new] = numbers.try_emplace(form, numbers.size());
    steps += std::to_string(known->second) + values + ";";
    if (!is_new) continue;
    open_group(nullptr);
    for (size_t i = start; i < end; ++i) {
      const auto [word, first, second] = entries[i];
      const char* text = reinterpret_cast<const char*>(first);
      if (word == STEP) put_literal(text);
      if (word == PLACE) put_literal(text), put_integer(second);
      if (word == REGISTER) open_group("dtype, number, parts"), put_type(text), put_integer(second);
      if (word == PARTS) put_integer(first), close_group();
      if (word == CONSTANT) put_integer(first);
      if (word == NAMED) put_enum(text, second);
      if (word == DTYPE) put_type(text);
    }
    close_group();
  }
  close_group(), put_text(steps.c_str()), end_record();
}

void close_trace(Trace& own) {
  static std::unordered_set<uint64_t> sent;
  const Trace done = std::move(own);
  own = Trace(), own.last = done.last, open_traces -= done.is_open;
  if (!done.steps) return;
  const std::string_view bytes(reinterpret_cast<const char*>(done.entries.data()), done.entries.size() * sizeof(Entry));
  const uint64_t identity = std::hash<std::string_view>()(bytes);
  // Beginning a record may give other units a turn, and one of them must not use the trace before it is sent.
  if (!sent.count(identity)) send_trace(done.entries, identity, done.at), sent.insert(identity);
  begin_record("register function", done.at);
  put_literal(done.name ? done.name : "registers"), put_unsigned(identity), open_group(nullptr);
  for (const View& view : done.views) put_local(view.local, "uint8");
  close_group(), open_group(nullptr);
  for (const Scalar& scalar : done.scalars) {
    double value;
    memcpy(&value, &scalar.bits, sizeof value);
    scalar.is_float ? put_float(value) : put_integer(scalar.bits);
  }
  close_group(), end_record();
}

}  // namespace

RegisterScope::RegisterScope(const char* name, At at) {
  Trace& own = unit_state<Trace>();
  if (!own.depth) close_trace(own), own.at = at;
  if (!own.name) own.name = name;
  ++own.depth;
}

RegisterScope::~RegisterScope() {
  Trace& own = unit_state<Trace>();
  if (!--own.depth) close_trace(own);
}

void interrupt_trace(const char* record, At at) {
  Trace& own = unit_state<Trace>();
  if (!strcmp(record, "declare") || !strcmp(record, "fail")) return;
  if (!own.depth) return close_trace(own);
  // Within a function, any other call is taken as made before it.
  if (own.feeds_scalars) {
    fail("unsupported", at,
         "the scalar unit cannot be given what the register function that it is in has stored. End the function first");
  }
}

void begin_step(const char* name, At at) {
  if (!in_kernel()) fault("launch", at, "registers are for kernels, but the host uses one");
  if (!(tracing = block.on_cube ? nullptr : &unit_state<Trace>())) return;
  if (!tracing->is_open) {
    tracing->is_open = true, ++open_traces;
    if (!tracing->depth) tracing->at = at;
  }
  if (++tracing->steps > MOST_STEPS) {
    fail("limit", at,
         "one call of this register function runs over 400,000 instructions. Check its loops, or split it");
  }
  tracing->feeds_scalars |= !strcmp(name, "LocalMemBar/to scalars");
  last_line = tracing->step_at = at, made_progress = true;
  append(STEP, int64_t(name)), append(PLACE, int64_t(at.file), at.line);
}

void trace_register(const void* address, const char* type, int parts) {
  if (!tracing) return;
  auto& registers = tracing->registers;
  size_t number = 0;
  while (number < registers.size() && registers[number] != address) ++number;
  if (number == registers.size()) registers.push_back(address);
  append(REGISTER, int64_t(type), number), append(PARTS, parts);
}

void trace_constant(int64_t value) { append(CONSTANT, value); }
void trace_enum(const char* names, int64_t value) { append(NAMED, int64_t(names), value); }
void trace_type(const char* name) { append(DTYPE, int64_t(name)); }
void trace_count(int64_t value) { append(COUNT, value); }

void trace_pointer(const volatile void* pointer) {
  Trace* const own = tracing;
  if (!own) return;
  static const int64_t ub_bytes = device_value("whole_ub_bytes");
  static const uint64_t ub = pointer_to(Local());
  const uint64_t bits = uint64_t(pointer), address = bits >> 32 ? bits - ub : bits;
  if (address >= uint64_t(ub_bytes)) {
    fail("out-of-bounds", own->step_at,
         "this pointer is not in UB. Take it from GetPhyAddr() of a LocalTensor in UB, and check its offset");
  }
  size_t number = 0;
  const auto holds = [&](const View& view) { return view.low <= int64_t(address) && int64_t(address) < view.high; };
  while (number < own->views.size() && !holds(own->views[number])) ++number;
  if (number == own->views.size()) {
    Local local = local_at(ub + address, own->step_at);
    const int64_t high = address + local.bytes;
    local.address = std::max<int64_t>(address / 32 * 32, slot_start(local));
    own->views.push_back({local, slot_start(local), high});
    own->last = local, tracing = own;
  }
  append(POINTER, number, address - own->views[number].local.address);
}

void trace_scalar(const Scalar& value) {
  if (!tracing) return;
  auto& scalars = tracing->scalars;
  const size_t oldest = scalars.size() - std::min(scalars.size(), RECENT_SCALARS);
  size_t number = oldest;
  while (number < scalars.size() && (scalars[number].bits != value.bits || scalars[number].is_float != value.is_float))
    ++number;
  if (number == scalars.size()) scalars.push_back(value);
  append(GIVEN, number);
}

Local last_traced_tensor(At at) {
  const Local& last = unit_state<Trace>().last;
  return last.buffer ? last : local_at(0, at);
}

}  // namespace ascendsim
