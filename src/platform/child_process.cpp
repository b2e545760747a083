#include "platform/child_process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>

#include "support/format.hpp"

namespace offramp {
namespace {

constexpr const char* log_name = "program.log";
constexpr std::size_t kept_log_bytes = 4000;
constexpr useconds_t poll_microseconds = 2000;

/// Returns an error number, or zero.
int spawn(std::vector<std::string>& command, const WorkFolder& folder, pid_t& child) {
  if (access(command.front().c_str(), X_OK) != 0) {
    return errno;
  }
  // Before glibc 2.29, posix_spawn cannot change the folder. The shell reads no argument as code.
  const std::filesystem::path place = std::filesystem::absolute(folder.path());
  command.insert(command.begin(), {"/bin/sh", "-c", R"(cd "$0" && exec "$@")", place});
  std::vector<char*> arguments(command.size() + 1, nullptr);
  for (std::size_t i = 0; i < command.size(); ++i) {
    arguments[i] = command[i].data();
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, (place / log_name).c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error =
      posix_spawn(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

/// A host program that ignores SIGCHLD leaves no status, which then reads as success.
ProgramOutcome await(pid_t child, double seconds) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (std::chrono::duration<double>(Clock::now() - start).count() > seconds) {
      kill(-child, SIGKILL);
      while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
      }
      return {fmt::format("was stopped after {} seconds", seconds), true};
    }
    usleep(poll_microseconds);
  }
  if (WIFSIGNALED(status)) {
    return {fmt::format("was ended by signal {}", WTERMSIG(status))};
  }
  return {WEXITSTATUS(status) == 0 ? ""
                                   : fmt::format("exited with status {}", WEXITSTATUS(status))};
}

}  // namespace

ProgramOutcome run_program(std::vector<std::string> command, const WorkFolder& folder,
                           double seconds) {
  pid_t child = 0;
  if (const int error = spawn(command, folder, child); error != 0) {
    return {"did not start: " + std::generic_category().message(error)};
  }
  ProgramOutcome outcome = await(child, seconds);
  outcome.log = folder.read(log_name);
  outcome.log.erase(outcome.log.find_last_not_of(" \n") + 1);
  if (outcome.log.size() > kept_log_bytes) {
    outcome.log.replace(0, outcome.log.size() - kept_log_bytes, "...");
  }
  return outcome;
}

}  // namespace offramp
