#include "platform/process.hpp"

#include <sys/resource.h>
#include <unistd.h>

namespace offramp {

int process_id() {
  return getpid();
}

std::int64_t peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

bool errors_go_to_terminal() {
  return isatty(STDERR_FILENO) != 0;
}

void replace_process(std::vector<const char*> command) {
  command.push_back(nullptr);
  execvp(command.front(), const_cast<char* const*>(command.data()));
}

}  // namespace offramp
