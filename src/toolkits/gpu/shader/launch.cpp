#include "toolkits/gpu/shader/launch.hpp"

#include "support/fail.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/gpu/shader/dialect.hpp"

namespace offramp::shader {
namespace {

/// In the innermost loop of a phase.
constexpr std::size_t usual_steps = 8;

/// Threads past the last item redo it without storing, because a group's barriers need them all.
constexpr const char* loop_source = R"(
  const int own = WORKGROUP * ({threads} / {group}) + THREAD / ({group} * {spacing}) * {spacing} +
                  THREAD % {spacing};
  const int item[1] = {{min(own, items - 1)}};
  const bool active[1] = {{own < items}};
  const int member = THREAD / {spacing} % {group};
{body})";

}  // namespace

bool Shader::uses_subgroups() const {
  return uses_matrices() || body.find("SHUFFLE_XOR") != std::string::npos;
}

bool Shader::uses_matrices() const {
  return body.find("MATRIX_") != std::string::npos;
}

std::string Shader::key() const {
  return fmt::format("{} {} {} {}\n{}", threads, bracketed(shared), bracketed(buffers),
                     bracketed(scalars), body);
}

void Launch::add_buffer(std::string name, const gpu::Access& access) {
  const std::int64_t size = element_size(access.dtype);
  shader.buffers.push_back(std::move(name));
  bindings.push_back({access.location, access.first * size, access.end * size, access.is_store});
}

void Launch::add_scalar(std::string name, std::int64_t value) {
  shader.scalars.push_back(std::move(name));
  scalars.push_back(static_cast<std::int32_t>(value));
}

void Launch::add_sizes(const std::string& prefix, const std::vector<std::int64_t>& sizes) {
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    add_scalar(prefix + std::to_string(i), sizes[i]);
  }
}

void Launch::finish(const gpu::Kernel& kernel, const gpu::Body& body) {
  if (kernel.needs_wide_indices()) {
    fail<device::CompileError>("its kernels index fewer than 2^30 elements");
  }
  for (std::size_t i = 0; i < kernel.accesses().size(); ++i) {
    add_buffer(fmt::format("buffer{}", i), kernel.accesses()[i]);
  }
  add_sizes("size", body.sizes);
  checks_data = kernel.checks_data();
  if (checks_data) {
    shader.buffers.emplace_back("faults");
    shader.scalars.emplace_back("site");
  }
}

Launch loop_launch(const gpu::Kernel& kernel, const gpu::Schedule& schedule,
                   const Capabilities& capabilities, bool bake_sizes) {
  const Dialect dialect(capabilities);
  const gpu::Body body = print(kernel, schedule, dialect, {.bake_sizes = bake_sizes});
  Launch launch;
  launch.shader.body =
      fmt::format(fmt::runtime(loop_source), fmt::arg("threads", schedule.workgroup),
                  fmt::arg("group", schedule.group), fmt::arg("spacing", schedule.spacing),
                  fmt::arg("body", body.text));
  launch.shader.shared = body.shared;
  launch.shader.threads = schedule.workgroup;
  launch.workgroups = schedule.workgroups();
  const std::size_t steps = kernel.phases().empty() ? kernel.exprs().size() : usual_steps;
  launch.operations = kernel.work() * static_cast<double>(steps);
  launch.add_scalar("items", schedule.items);
  launch.finish(kernel, body);
  return launch;
}

}  // namespace offramp::shader
