#include "support/format.hpp"
#include "toolkits/gpu/loop_ir/print.hpp"

namespace offramp::gpu {
namespace {

constexpr const char* trips_source = R"(
  const {index} team = item[0];
  const {index} teammate = member;
  for ({index} trip = size0; trip < size1; ++trip) {{
{phases}  }}
)";

/// In groups, threads past the last item redo it without storing, because the barriers need them
/// all. Otherwise they idle, which lets a phase without groups update an element in place.
constexpr const char* phase_source = R"(
  for ({index} first = 0; first < {items}; first += {threads} / {group}) {{
  const {index} place = first + teammate / ({group} * {spacing}) * {spacing} + teammate % {spacing};
  const {index} item[1] = {{place < {items} ? place : {items} - 1}};
  const bool active[1] = {{place < {items}}};
  const {index} member = teammate / {spacing} % {group};
  if ({group} > 1 || active[0]) {{
{body}  }}
  }}
  {barrier}
)";

}  // namespace

Body print_phases(const Kernel& kernel, const Schedule& schedule, const Dialect& dialect) {
  const std::string index = dialect.type(index_type);
  std::vector<std::int64_t> sizes = {kernel.first_trip(), kernel.end_trip()};
  std::string text;
  std::size_t buffers = 0;
  for (std::size_t i = 0; i < kernel.phases().size(); ++i) {
    const Kernel& phase = kernel.phases()[i];
    const Schedule& own = schedule.phases.at(i);
    std::vector<SizeOrigin> unused;
    const Body body = print_anew(phase, own, dialect,
                                 {.first_buffer = buffers, .first_size = sizes.size()}, unused);
    buffers += phase.accesses().size();
    sizes.insert(sizes.end(), body.sizes.begin(), body.sizes.end());
    if (phase.stop() >= 0) {
      text += "  {\n" + body.text + "  }\n";
      continue;
    }
    text += fmt::format(fmt::runtime(phase_source), fmt::arg("index", index),
                        fmt::arg("items", fmt::format("size{}", sizes.size())),
                        fmt::arg("threads", own.workgroup), fmt::arg("group", own.group),
                        fmt::arg("spacing", own.spacing), fmt::arg("body", body.text),
                        fmt::arg("barrier", dialect.team_barrier()));
    sizes.push_back(own.items);
  }
  return {
      fmt::format(fmt::runtime(trips_source), fmt::arg("index", index), fmt::arg("phases", text)),
      std::move(sizes), dialect.shared_arrays()};
}

}  // namespace offramp::gpu
