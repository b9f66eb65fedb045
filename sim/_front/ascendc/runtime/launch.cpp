// A launch. The host forks a worker for each time that the simulator wants the kernel run, so each starts from the
// same state. In a worker every unit is a coroutine.
#define _XOPEN_SOURCE 700  // macOS hides its coroutines without these
#define _DARWIN_C_SOURCE
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <map>

#include "runtime.h"

namespace ascendsim {

Block block;
uint8_t* system_workspace;

namespace {

constexpr size_t STACK_BYTES = 4 << 20, GUARD_BYTES = 1 << 16;

struct Unit {
  ucontext_t context;
  int core, slot;
  Block block;
  std::map<const void*, void*> state;
};

struct Launch {
  Kernel kernel;
  const char* key;
  void* body;
  void (*drop)(void*);
  std::vector<int> arguments;  // the allocation of each
  int64_t blocks, cores;
};

Launch& pending() {
  static Launch launch{{nullptr, At(), 0, 0, nullptr}};
  return launch;
}

std::map<std::pair<std::string, bool>, Runner>& runners() {
  static std::map<std::pair<std::string, bool>, Runner> all;
  return all;
}

Unit* running;
ucontext_t scheduler;
Message paused_for;
uint64_t answer;

// Blocks beyond the chip's count run in later waves.
void run_blocks() {
  const Launch& launch = pending();
  const Kernel& kernel = launch.kernel;
  const bool on_cube = !running->slot, paired = !kernel.cubes;
  const int lane = on_cube ? 0 : running->slot - 1;
  auto runner = runners().find({launch.key, on_cube});
  if (runner == runners().end()) runner = runners().find({launch.key, false});
  const int64_t first = paired ? 2 * running->core + lane : running->core, step = launch.cores << paired;
  for (int64_t index = first; index < launch.blocks; index += step) {
    block = {index, launch.blocks, paired ? 0 : lane, on_cube ? 1 : kernel.vecs, on_cube};
    running->state.clear();
    last_line = kernel.at;
    runner->second(launch.body);
    if (open_traces) interrupt_trace("", kernel.at);
    if (index + step < launch.blocks) record("next block", kernel.at);
  }
  for (;;) pause_unit(UNIT_ENDED);
}

void start(Unit& unit, int number) {
  unit.core = number / 3, unit.slot = number % 3;
  void* stack = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (stack == MAP_FAILED) fault("limit", pending().kernel.at, "there is no memory left for a unit's stack");
  mprotect(stack, GUARD_BYTES, PROT_NONE);
  getcontext(&unit.context);
  unit.context.uc_stack.ss_sp = stack, unit.context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&unit.context, run_blocks, 0);
}

[[noreturn]] void work(bool is_repeat) {
  watch_process(true);
  if (is_repeat) detach_device_memory(), silence_output();
  std::map<int, Unit> units;
  for (Command command; (command = receive()).order == RUN_UNIT;) {
    const auto [entry, is_new] = units.try_emplace(command.first);
    if (is_new) start(entry->second, command.first);
    running = &entry->second, block = running->block, answer = command.second;
    swapcontext(&scheduler, &running->context);
    running->block = block;
    send_records(paused_for);
  }
  _exit(0);
}

std::string launch_json(const Launch& launch, At at) {
  const Kernel& kernel = launch.kernel;
  std::string text = "[" + quoted(kernel.name) + "," + json(kernel.at) + "," + json(at);
  for (int64_t number : {int64_t(kernel.cubes), int64_t(kernel.vecs), launch.blocks})
    text += "," + std::to_string(number);
  text += "," + quoted(kernel.parameters) + ",[";
  for (int number : launch.arguments) text += (text.back() == '[' ? "" : ",") + std::to_string(number);
  text += "],[";
  for (const Allocation& each : allocations()) {
    if (each.freed) continue;
    text += (text.back() == '[' ? "[" : ",[") + std::to_string(&each - allocations().data()) + ",";
    for (size_t number : {each.file_offset, each.bytes, size_t(each.written)}) text += std::to_string(number) + ",";
    text += json(each.at) + "]";
  }
  return text + "]]";
}

}  // namespace

bool in_kernel() { return running; }

void print_from_kernel(const char* text) {
  static bool line_ended = true;
  for (; *text; line_ended = putchar(*text++) == '\n') {
    const long long index = block.index * block.ratio + block.sub_block, count = block.count * block.ratio;
    if (line_ended) printf("[%s Block %lld/%lld] ", block.on_cube ? "AIC" : "AIV", index, count);
  }
  fflush(stdout);
}

void*& state_slot(const void* key) {
  static std::map<const void*, void*> hosts;
  return (running ? running->state : hosts)[key];
}

uint64_t pause_unit(Message why) {
  if (in_trial) _exit(1);
  paused_for = why;
  swapcontext(&running->context, &scheduler);
  return answer;
}

int register_kernel(const char* key, Runner run, bool for_cube) { return runners()[{key, for_cube}] = run, 0; }

void prepare_launch(const Kernel& kernel, const char* key, void* body, void (*drop)(void*)) {
  if (pending().body) {
    fault("launch", pending().kernel.at,
          std::string(pending().kernel.name) +
              " was called like a function. Launch it with <<<blocks, nullptr, stream>>>");
  }
  static const int at_exit = atexit([] {
    if (pending().body && !running) prepare_launch({nullptr, At(), 0, 0, nullptr}, nullptr, nullptr, nullptr);
  });
  (void)at_exit;
  pending() = {kernel, key, body, drop, {}, 0, 0};
}

void name_argument(const volatile void* pointer) {
  Launch& launch = pending();
  const char *names = launch.kernel.parameters, *mark = strchr(names, '!');
  if (mark && std::count(names, mark, ',') == int(launch.arguments.size())) system_workspace = (uint8_t*)pointer;
  launch.arguments.push_back(allocation_of(pointer));
}

int launch(At at, int64_t blocks, ...) {
  Launch& launch = pending();
  if (!launch.body || running) fault("launch", at, "only the host can launch, and only a __global__ function");
  static const char* cube_side = getenv("ASCENDSIM_cube_side");
  if (cube_side && !dlopen(cube_side, RTLD_NOW)) fault("launch", at, dlerror());
  launch.blocks = blocks, last_line = at;
  std::cout.flush(), fflush(nullptr);
  send(LAUNCH, launch_json(launch, at));
  for (Command command; (command = receive()).order == START_WORKER;) {
    launch.cores = command.first;
    const pid_t worker = fork();
    if (worker < 0) fault("limit", at, "the system would not start a process for the kernel");
    if (!worker) work(command.second);
    int status = 0;
    while (waitpid(worker, &status, 0) < 0 && errno == EINTR) continue;
    send(WORKER_ENDED, std::to_string(WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status)));
  }
  launch.drop(launch.body);
  launch.body = nullptr;
  return 0;
}

}  // namespace ascendsim
