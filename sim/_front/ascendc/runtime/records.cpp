// Each distinct record is sent once, as a line of JSON. An execution is then three words: its record's number, the GM
// offset and the scalar.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "runtime.h"

namespace ascendsim {
namespace {

enum Tag : int64_t { INTEGER, UNSIGNED, FLOAT, TEXT, ENUM, TYPE, SCALAR, OPEN, CLOSE, LOCAL, GLOBAL };
struct Execution {
  int64_t number, offset;
  uint64_t scalar;
};
constexpr size_t BATCH = 1 << 15;

std::string key;  // the words of the record being made
At line;
Execution execution;
const void* address;  // of its first GM tensor
std::unordered_map<std::string, int64_t> numbers;
std::string new_records;
std::vector<Execution> batch;

template <class... T>
void add(T... values) {
  const int64_t words[] = {int64_t(values)...};
  key.append(reinterpret_cast<const char*>(words), sizeof words);
}

std::string float_json(int64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-Infinity" : "Infinity";
  char text[32];
  snprintf(text, sizeof text, "%.17e", value);
  return text;
}

std::string key_json() {
  const int64_t *word = reinterpret_cast<const int64_t*>(key.data()), *end = word + key.size() / sizeof *word;
  std::string out = "[" + json(line);
  auto text = [&] { out += (*word ? quoted(reinterpret_cast<const char*>(*word)) : "null") + ",", ++word; };
  auto integers = [&](int count) {
    while (count--) out += std::to_string(*word++) + (count ? "," : "");
  };
  for (word += 2; word < end;) {
    const int64_t tag = *word++;
    if (tag != CLOSE) out += ",";
    switch (tag) {
      case INTEGER: integers(1); break;
      case UNSIGNED: out += std::to_string(uint64_t(*word++)); break;
      case FLOAT: out += float_json(*word++); break;
      case TEXT: text(), out.pop_back(); break;
      case ENUM: out += "{\"enum\":[", text(), integers(1), out += "]}"; break;
      case TYPE: out += "{\"type\":[", text(), out.back() = ']', out += "}"; break;
      case SCALAR: out += "{\"scalar\":[", integers(1), out += "]}"; break;
      case OPEN: out += "{\"group\":[", text(), out.pop_back(); break;
      case CLOSE: out += "]}"; break;
      case LOCAL: out += "{\"local\":[" + describe_buffer(*word++) + ",", text(), integers(2), out += "]}"; break;
      case GLOBAL: out += "{\"global\":[", text(), integers(4), out += "]}"; break;
    }
  }
  return out + "]\n";
}

}  // namespace

void begin_record(const char* name, At at) {
  if (!in_kernel())
    fault("launch", at, std::string(name, strcspn(name, "/")) + " is for kernels, but the host calls it");
  if (open_traces) interrupt_trace(name, at);
  if (batch.size() >= BATCH << in_trial) pause_unit(UNIT_GOES_ON);
  key.clear();
  add(at.file, at.line, TEXT, name);
  last_line = line = at;
  execution = {}, address = nullptr, made_progress = true;
}

void end_record() {
  const auto [entry, is_new] = numbers.try_emplace(key, numbers.size());
  if (is_new) new_records += key_json();
  execution.number = entry->second;
  batch.push_back(execution);
}

void send_records(Message why) {
  send(why, new_records, batch.data(), batch.size() * sizeof(Execution));
  new_records.clear(), batch.clear();
}

void put_integer(int64_t value) { add(INTEGER, value); }
void put_unsigned(uint64_t value) { add(UNSIGNED, value); }
void put_literal(const char* text) { add(TEXT, text); }
void put_enum(const char* names, int64_t value) { add(ENUM, names, value); }
void put_type(const char* name) { add(TYPE, name); }
void open_group(const char* names) { add(OPEN, names); }
void close_group() { add(CLOSE); }
void put_local(const Local& local, const char* type) { add(LOCAL, local.buffer, type, local.index, local.address); }

void put_float(double value) {
  int64_t bits;
  memcpy(&bits, &value, sizeof bits);
  add(FLOAT, bits);
}

void put_text(const char* text) {
  static std::unordered_set<std::string> texts;
  put_literal(texts.insert(text).first->c_str());
}

void put_scalar(uint64_t bits, bool is_float) {
  execution.scalar = bits;
  add(SCALAR, is_float);
}

void put_global(const void* base, const void* pointer, const char* type, bool bypass_l2) {
  const int number = allocation_of(base);
  int64_t offset = number < 0 ? base != nullptr : static_cast<const char*>(pointer) - allocations()[number].start;
  const bool varies = number >= 0 && !address;
  if (varies) execution.offset = offset, offset = 0, address = pointer;
  add(GLOBAL, type, number, offset, varies, bypass_l2);
}

uint64_t await_value() { return in_trial ? trial_answer(address) : pause_unit(UNIT_READS); }

void fail(const char* code, At at, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const std::string message = formatted(format, arguments);
  va_end(arguments);
  if (!in_kernel()) fault(code, at, message);
  begin_record("fail", at), put_literal(code), put_text(message.c_str()), end_record();
  for (;;) pause_unit(UNIT_ENDED);
}

}  // namespace ascendsim
