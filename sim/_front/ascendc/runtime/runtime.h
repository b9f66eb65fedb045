// Shared by the parts of the runtime, which every program is linked with. child.py has the other end of the channel.
#pragma once

#include <cstdarg>
#include <string>
#include <vector>

#include "ascendsim/core/device_memory.h"
#include "ascendsim/core/memory.h"
#include "ascendsim/core/unit.h"

namespace ascendsim {

enum Message : int64_t { LAUNCH, FAULT, WORKER_ENDED, UNIT_ENDED, UNIT_READS, UNIT_GOES_ON };
enum Order : int64_t { RESUME_HOST, START_WORKER, STOP_WORKER, RUN_UNIT };
struct Command {
  Order order;
  int64_t first, second;
};

void send(Message message, const std::string& text, const void* data = nullptr, size_t bytes = 0);
Command receive();
std::string quoted(const char* text);  // as JSON
std::string json(At at);
std::string formatted(const char* format, va_list arguments);
// Tells the simulator why this process cannot go on, and ends it.
[[noreturn]] void fault(const char* code, At at, const std::string& message, const std::string& frames = "");

struct Allocation {
  char* start;
  size_t bytes, file_offset;
  At at;
  bool written, freed, withheld = false;
};
extern std::vector<Allocation>& allocations();
// The allocation that `pointer` is in or near, or -1.
int allocation_of(const volatile void* pointer);
// From here on, this process's plain stores to device memory stay its own.
void detach_device_memory();

std::string describe_buffer(int buffer);
int64_t slot_start(const Local& local);

// Register instructions outside any function are one call of their own, which the next record ends.
extern int open_traces;
void interrupt_trace(const char* record, At at);

// Sends what has been recorded since the last time.
void send_records(Message why);
// Gives the turn back to the simulator, until it runs this unit again.
uint64_t pause_unit(Message why);

// In a process that only tries out what a unit would do. Nothing of it reaches the simulator.
extern bool in_trial;
uint64_t trial_answer(const void* address);
void silence_output();

// Crashes and endless loops become faults at `last_line`.
extern At last_line;
extern volatile bool made_progress;
void watch_process(bool is_worker);

}  // namespace ascendsim
