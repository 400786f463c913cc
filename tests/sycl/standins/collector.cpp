// Stands in for sycl_perf_collector: its variables, the names and forms of its files, and its traps.
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string>

static std::string variable(const char *name) { return std::getenv(name) ? std::getenv(name) : ""; }
// It parses its flags as integers, so `true` throws.
static bool flag(const char *name) { return std::stoi(variable(name)) != 0; }

static void write_file(const char *extension, const std::string &text) {
  char stamp[32];
  const std::time_t now = std::time(nullptr);
  std::strftime(stamp, sizeof stamp, "_%Y-%m-%d_%H-%M-%S.", std::localtime(&now));
  FILE *file = std::fopen((program_invocation_short_name + std::string(stamp) + extension).c_str(), "w");
  std::fputs(text.c_str(), file);
  std::fclose(file);
}

extern "C" void xptiTraceInit(unsigned, unsigned, const char *, const char *) {}

extern "C" void xptiTraceFinish(const char *stream) {
  if (stream != std::string("ur.call") || flag("XPTI_CALIBRATE")) return;
  const std::string view = variable("XPTI_SYCL_PERF_OUTPUT");
  const std::string streams = flag("XPTI_VERBOSE") ? variable("XPTI_STREAMS") : "sycl.pi";
  flag("XPTI_DEBUG"), flag("XPTI_STDOUT_USE_COLOR");
  std::puts("Event handler cost: 200.000000 ns/event [2 events] [Min time: 90 ns]");
  if (view == "json" || view == "all") {
    write_file("json", R"({"traceEvents": [
{"name": "call on )" + streams + R"(", "cat": "sycl.pi", "ph": "X", "pid": "7", "tid": "11735813406412345678", "ts": "1750000000000000.000000","dur": "30.000000"},
{"name": "", "cat": "", "ph": "", "pid": "", "tid": "", "ts": ""}
], "displayTimeUnit":"ns"})");
  }
  if (view == "table" || view == "all") write_file("csv", "sep=|\nFunction|Count|Min|Max|Average|Std. Dev.\npiQueueFinish|2|1e+06|2e+06|1.5e+06|707107\n");
}
