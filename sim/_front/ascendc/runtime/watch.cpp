// Turns a crash or an endless loop into a fault, and ends the program if the simulator goes.
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/prctl.h>
#endif

#include <cstdio>
#include <cstring>

#include "runtime.h"

namespace ascendsim {

At last_line("", 0);
volatile bool made_progress;

namespace {

pid_t parent;
int idle_seconds, most_idle_seconds;

std::string subject() {
  if (!in_kernel()) return "the host program";
  return "block " + std::to_string(block.index) + " of the kernel, on " + (block.on_cube ? "the cube," : "a vec unit,");
}

std::string cause(int signal, const void* address) {
  if (signal == SIGFPE) return "divided an integer by zero";
  if (signal == SIGABRT) return "aborted";
  if (signal != SIGSEGV && signal != SIGBUS) return std::string("crashed (") + strsignal(signal) + ")";
  if (is_on_chip(address))
    return "dereferenced an on-chip address, which only calls can use. Use GetValue and SetValue";
  const int number = allocation_of(address);
  if (number < 0)
    return uintptr_t(address) < 4096 ? "dereferenced a null pointer" : "used a bad pointer, or ran out of stack";
  const Allocation& allocation = allocations()[number];
  if (allocation.withheld) return "used a plain pointer into a Placeholder, which has no values. Pass a real tensor";
  return "touched byte " + std::to_string(static_cast<const char*>(address) - allocation.start) +
         " of the device memory allocated at line " + std::to_string(allocation.at.line) + ", which has " +
         (allocation.freed ? "been freed" : std::to_string(allocation.bytes));
}

// As JSON: each binary, with an address within the instruction.
__attribute__((noinline)) std::string frames() {
  void* returns[48];
  std::string text;
  for (int i = 0, count = backtrace(returns, 48); i < count; ++i) {
    Dl_info object;
    if (!dladdr(returns[i], &object) || !strstr(object.dli_fname, "/program")) continue;
    const bool is_fixed = static_cast<const uint16_t*>(object.dli_fbase)[8] == 2;  // ELF's ET_EXEC
    // Above this function, the handler and the system's frame comes the interrupted instruction, then return addresses.
    const uintptr_t address = uintptr_t(returns[i]) - (is_fixed ? 0 : uintptr_t(object.dli_fbase)) - (i > 3);
    text += (text.empty() ? "[" : ",[") + quoted(object.dli_fname) + "," + std::to_string(address) + "]";
  }
  return text;
}

void on_crash(int signal, siginfo_t* info, void*) {
  alarm(5);  // in case the heap is too broken to say any more
  fault("crash", last_line, subject() + " " + cause(signal, info->si_addr), frames());
}

void on_second(int, siginfo_t*, void*) {
  if (getppid() != parent) _exit(1);
  idle_seconds = made_progress ? 0 : idle_seconds + 1;
  made_progress = false;
  if (idle_seconds < most_idle_seconds) return;
  alarm(5);
  fault(
      "limit", last_line,
      subject() + " has computed for " + std::to_string(idle_seconds) + " s with no " +
          (in_kernel() ? "call that is simulated. Check the loop's bounds; a plain pointer never sees another unit's "
                         "store. If it really takes so long, raise $ASCENDSIM_KERNEL_SECONDS"
                       : "launch. Check the loop's bounds. If it really takes so long, raise $ASCENDSIM_HOST_SECONDS"),
      frames());
}

void handle(int signal, void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction action = {};
  action.sa_sigaction = handler, action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigaction(signal, &action, nullptr);
}

__attribute__((constructor(101))) void watch_host() { watch_process(false); }

}  // namespace

void watch_process(bool is_worker) {
  static char stack[1 << 17];
  stack_t spare = {};
  spare.ss_sp = stack, spare.ss_size = sizeof stack;
  sigaltstack(&spare, nullptr);
  for (int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT}) handle(signal, on_crash);
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  parent = getppid(), idle_seconds = 0;
  most_idle_seconds = device_value(is_worker ? "KERNEL_SECONDS" : "HOST_SECONDS");
  handle(SIGPROF, on_second);
  const itimerval second = {{1, 0}, {1, 0}};
  setitimer(ITIMER_PROF, &second, nullptr);
}

}  // namespace ascendsim
