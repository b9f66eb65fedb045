// The pipes to the simulator.
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "runtime.h"

namespace ascendsim {

int64_t device_value(const char* key) {
  const char* value = getenv((std::string("ASCENDSIM_") + key).c_str());
  if (!value) {
    fputs("this program runs only under `ascendsim exec`\n", stderr);
    _exit(2);
  }
  return atoll(value);
}

template <class Move, class Byte>
static void move_all(Move move, int file, Byte* data, size_t bytes) {
  while (bytes) {
    const ssize_t moved = move(file, data, bytes);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) _exit(1);  // the simulator has gone
    data += moved, bytes -= moved;
  }
}

void send(Message message, const std::string& text, const void* data, size_t bytes) {
  static const int file = device_value("messages");
  const int64_t head[] = {message, int64_t(text.size()), int64_t(bytes)};
  std::string whole(reinterpret_cast<const char*>(head), sizeof head);
  whole.append(text).append(static_cast<const char*>(data), bytes);
  move_all(::write, file, whole.data(), whole.size());
}

Command receive() {
  static const int file = device_value("commands");
  Command command;
  move_all(::read, file, reinterpret_cast<char*>(&command), sizeof command);
  made_progress = true;
  return command;
}

std::string quoted(const char* text) {
  std::string result = "\"";
  for (; *text; ++text) {
    char escape[8] = {*text};
    if (*text == '"' || *text == '\\' || uint8_t(*text) < ' ') snprintf(escape, sizeof escape, "\\u%04x", *text);
    result += escape;
  }
  return result + '"';
}

std::string json(At at) { return "[" + quoted(at.file) + "," + std::to_string(at.line) + "]"; }

std::string formatted(const char* format, va_list arguments) {
  char* text;
  if (vasprintf(&text, format, arguments) < 0) return format;
  std::string result = text;
  free(text);
  return result;
}

void fault(const char* code, At at, const std::string& message, const std::string& frames) {
  fflush(stdout);
  if (!in_trial)
    send(FAULT, "[" + quoted(code) + "," + json(at) + "," + quoted(message.c_str()) + ",[" + frames + "]]");
  _exit(1);
}

}  // namespace ascendsim
