// The Chrome trace: one event a line, written as the program runs, so that a crash leaves a readable beginning.
#pragma once

#include "calls.hpp"

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <mutex>
#include <string_view>
#include <unistd.h>

inline std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : printable(text)) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

// A trace with a hole in it would mislead, so a file that cannot be written ends the traced run.
inline void append_to_file(const std::string &path, std::string_view text) {
  // Opened for each write: programs close descriptors that they do not know, and the number is then reused.
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  while (file >= 0 && !text.empty()) {
    const ssize_t written = write(file, text.data(), text.size());
    if (written < 0 && errno != EINTR) break;
    text.remove_prefix(std::max<ssize_t>(written, 0));
  }
  if (file < 0 || !text.empty() || close(file) != 0) {
    std::fprintf(stderr, "xpti: cannot write %s: %s\n", path.c_str(), std::strerror(errno));
    _exit(74);
  }
}

class TimelineFile {
public:
  explicit TimelineFile(std::string path) : path(std::move(path)) {}

  void append(std::string_view events) {
    const std::lock_guard guard(lock);
    if (!begun) {
      append_to_file(path, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":" +
                               std::to_string(getpid()) + ",\"args\":{\"name\":" + json_string(program_invocation_short_name) + "}}");
    }
    begun = true;
    append_to_file(path, events);
  }
  void end() {
    if (begun) append_to_file(path, "\n]}\n");
  }

private:
  const std::string path;
  std::mutex lock;
  bool begun = false;
};

// One thread's events, until there are enough to write.
class TimelineBuffer {
public:
  TimelineBuffer(TimelineFile &file, long thread)
      : file(file), place(",\"pid\":" + std::to_string(getpid()) + ",\"tid\":" + std::to_string(thread) + ",\"ts\":") {}

  void span(const Name &name, int64_t start, int64_t duration) {
    begin_event(name, start);
    text += ",\"ph\":\"X\",\"dur\":";
    microseconds(duration);
    text += '}';
    if (text.size() > 64 << 10) flush();
  }

  // An ignored call is a mark that says how long it took: it shows in a viewer, and counts in no sum.
  void mark(const Name &name, int64_t start, int64_t duration) {
    begin_event(name, start);
    text += ",\"ph\":\"i\",\"s\":\"t\",\"args\":{\"ignored_first_call_us\":";
    microseconds(duration);
    text += "}}";
    if (text.size() > 64 << 10) flush();
  }

  void flush() {
    if (!text.empty()) file.append(text);
    text.clear();
  }

private:
  void begin_event(const Name &name, int64_t start) {
    text.append(",\n{").append(name.json).append(place);
    microseconds(start);
  }

  void microseconds(int64_t nanoseconds) {
    char digits[32];
    char *point = std::to_chars(digits, digits + 24, nanoseconds / 1000).ptr;
    std::to_chars(point, point + 4, 1000 + nanoseconds % 1000);
    *point = '.';
    text.append(digits, point + 4 - digits);
  }

  TimelineFile &file;
  const std::string place;
  std::string text;
};
