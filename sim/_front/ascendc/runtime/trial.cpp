// Tells a loop that polls GM from a read that races: a copy of the process goes on as if no other unit ever wrote.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <map>

#include "runtime.h"

namespace ascendsim {

bool in_trial;

namespace {

constexpr int SPINS = 200, TRIALS_OF_A_LINE = 4;
const void* tried;
int spins;

}  // namespace

void silence_output() { dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO); }

uint64_t trial_answer(const void* address) {
  if (!address) return 0;
  if (address == tried && ++spins == SPINS) _exit(0);
  uint64_t bits;
  return memcpy(&bits, address, sizeof bits), bits;
}

bool polls(const void* address, bool uncached, At at) {
  if (in_trial || !(uncached || unit_state<DataCache>().cleaned)) return false;
  static std::map<std::pair<const char*, int>, std::pair<bool, int>> lines;
  auto& [found, trials] = lines[{at.file, at.line}];
  if (found || ++trials > TRIALS_OF_A_LINE) return found;
  const pid_t copy = fork();
  if (!copy) {
    in_trial = true, tried = address;
    watch_process(true), detach_device_memory(), silence_output();
    return false;
  }
  int status = 1;
  while (copy > 0 && waitpid(copy, &status, 0) < 0 && errno == EINTR) continue;
  return found = status == 0;
}

}  // namespace ascendsim
