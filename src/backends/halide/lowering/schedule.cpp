#include "backends/halide/lowering/schedule.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <fstream>
#include <sstream>

#include "support/fail.hpp"

namespace offramp::halide {
namespace {

using gpu::AxisRole;

/// Less work than this is over before a schedule could help, and compiles faster without one.
constexpr double worth_vectors = 4096;
/// Less work than this is over before a second thread has woken.
constexpr double worth_threads = 100000;
constexpr int tasks_per_thread = 4;
constexpr int gpu_block = 64;
/// More rows than the ways of a first-level cache would evict each other at strides of 4 KiB.
constexpr int most_tile = 7;

/// The largest tile up to `most`, or one a little smaller that leaves no remainder.
int tile_for(std::int64_t extent, int most) {
  for (int tile = most; 2 * tile > most; --tile) {
    if (extent % tile == 0) {
      return tile;
    }
  }
  return static_cast<int>(std::min<std::int64_t>(most, extent));
}

/// Without the blanks around it, or the byte order mark with which some editors start a file.
std::string_view trimmed(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  text.remove_prefix(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

/// A node's name may hold a '#', so a trailing comment begins only after a setting.
std::string_view without_comment(std::string_view line) {
  return line.substr(0, line.find('#', line.find('=', line.find(':'))));
}

void check_autoscheduler(const std::string& name, const Machine& machine) {
  if (name != "Adams2019" && name != "Li2018" && name != "Mullapudi2016") {
    fail<InputError>("expected the autoscheduler Adams2019, Li2018 or Mullapudi2016, found '{}'",
                     name);
  }
  if (machine.is_gpu) {
    fail<InputError>("autoschedulers serve only the CPU");
  }
}

void set(Schedule& schedule, const std::string& key, const std::string& value) {
  if (key == "autoscheduler") {
    schedule.autoscheduler = value;
    return;
  }
  struct Number {
    int Schedule::* member;
    int least;
    int most;
  };
  static const std::map<std::string, Number> numbers = {
      {"lanes", {&Schedule::lanes, 1, 256}},
      {"tile", {&Schedule::tile, 1, 32}},
      {"unroll", {&Schedule::unroll, 0, 1}},
      {"parallel", {&Schedule::parallel, 1, 1024}}};
  const auto found = numbers.find(key);
  if (found == numbers.end()) {
    fail<InputError>("expected lanes, tile, unroll, parallel or autoscheduler, found '{}'", key);
  }
  const auto& [member, least, most] = found->second;
  const char* end = value.data() + value.size();
  const auto [stop, error] = std::from_chars(value.data(), end, schedule.*member);
  if (error != std::errc() || stop != end || schedule.*member < least || schedule.*member > most) {
    fail<InputError>("expected {} from {} to {}, found '{}'", key, least, most, value);
  }
}

}  // namespace

std::vector<int> stored_axes(const gpu::Kernel& kernel) {
  std::vector<int> axes = kernel.axes(AxisRole::Parallel);
  for (const int row : kernel.axes(AxisRole::Row)) {
    const std::vector<bool> varies = kernel.varies_along(row);
    if (std::ranges::any_of(kernel.accesses()[kernel.stores().front().access].terms,
                            [&](const gpu::Term& term) { return varies[term.index]; })) {
      axes.push_back(row);
    }
  }
  return {axes.rbegin(), axes.rend()};
}

std::string to_string(const Schedule& schedule) {
  const auto& [lanes, tile, unroll, parallel, autoscheduler] = schedule;
  return autoscheduler.empty()
             ? fmt::format("lanes={} tile={} unroll={} parallel={}", lanes, tile, unroll, parallel)
             : "autoscheduler=" + autoscheduler;
}

Schedule default_schedule(const gpu::Kernel& kernel, const Machine& machine) {
  const std::vector<int> axes = stored_axes(kernel);
  const auto extent = [&](std::size_t i) {
    return i < axes.size() ? kernel.exprs()[axes[i]].integer : 1;
  };
  const bool has_rows = !kernel.axes(AxisRole::Row).empty();
  const bool has_taps = !kernel.axes(AxisRole::Unrolled).empty();
  const bool is_product = !has_rows && !has_taps && !kernel.axes(AxisRole::Serial).empty();
  const double work = kernel.work();
  if (machine.is_gpu) {
    return {.tile = is_product && extent(1) % 4 == 0 ? 4 : 1, .parallel = gpu_block};
  }
  Schedule schedule;
  if (work < worth_vectors) {
    return schedule;
  }
  schedule.lanes = static_cast<int>(
      std::bit_floor<std::uint64_t>(std::min<std::int64_t>(extent(0), machine.vector)));
  if (is_product) {
    // Three quarters of the registers hold sums, and the rest their factors.
    const int vectors =
        static_cast<int>(extent(0) <= 3 * schedule.lanes ? extent(0) / schedule.lanes : 2);
    schedule.lanes *= vectors;
    schedule.tile = tile_for(extent(1), std::min(most_tile, machine.registers * 3 / 4 / vectors));
  }
  if (work >= worth_threads) {
    schedule.unroll = has_taps ? 1 : 0;
    schedule.parallel = machine.threads > 1 ? tasks_per_thread * machine.threads : 1;
  }
  return schedule;
}

ScheduleOverrides::ScheduleOverrides(const std::string& path, const std::string& autoscheduler,
                                     const Machine& machine)
    : autoscheduler_(autoscheduler) {
  std::string place = "the option halide.autoscheduler";
  try {
    if (!autoscheduler.empty()) {
      check_autoscheduler(autoscheduler, machine);
    }
    if (path.empty()) {
      return;
    }
    place = "the option halide.schedule";
    std::ifstream file(path);
    int number = 0;
    for (std::string line; std::getline(file, line);) {
      // A carriage return ends a line too, before a line feed or alone.
      std::istringstream parts(line.ends_with('\r') ? line : line + '\r');
      for (std::string part; std::getline(parts, part, '\r');) {
        place = fmt::format("{}, line {}", path, ++number);
        read_line(std::string(trimmed(without_comment(part))), machine);
      }
    }
    if (!file.eof()) {
      fail<InputError>("cannot read {}", path);
    }
  } catch (const InputError&) {
    rethrow_with_context(place);
  }
}

/// Names of nodes may hold colons and spaces, and settings neither.
void ScheduleOverrides::read_line(const std::string& line, const Machine& machine) {
  if (line.find('\0') != std::string::npos || line.starts_with("\xFF\xFE")) {
    fail<InputError>("expected UTF-8 text, found UTF-16 or binary data; save the file as UTF-8");
  }
  if (line.empty() || line.starts_with('#')) {
    return;
  }
  const std::size_t colon = line.rfind(':');
  if (colon == std::string::npos) {
    fail<InputError>("expected 'NODE: KEY=VALUE ...', found '{}'", line);
  }
  Settings& settings = nodes_[std::string(trimmed(line.substr(0, colon)))];
  std::istringstream words(line.substr(colon + 1));
  for (std::string word; words >> word;) {
    const std::size_t equals = std::min(word.find('='), word.size());
    const auto& [key, value] = settings.emplace_back(
        word.substr(0, equals), word.substr(std::min(equals + 1, word.size())));
    Schedule checked;
    set(checked, key, value);
    if (key == "autoscheduler") {
      check_autoscheduler(value, machine);
    }
  }
}

Schedule ScheduleOverrides::apply(Schedule schedule, const ir::Sources& sources) const {
  for (const ir::Source& source : sources) {
    if (const auto found = nodes_.find(std::string(trimmed(source.name))); found != nodes_.end()) {
      for (const auto& [key, value] : found->second) {
        set(schedule, key, value);
      }
      return schedule;
    }
  }
  schedule.autoscheduler = autoscheduler_;
  return schedule;
}

}  // namespace offramp::halide
