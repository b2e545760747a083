#include "backends/vulkan/driver/glsl.hpp"

#include "support/format.hpp"
#include "toolkits/gpu/shader/dialect.hpp"

namespace offramp::vulkan {
namespace {

#include "glsl.inc"

/// The grid is a rectangle, so it may have a few workgroups too many.
constexpr const char* main_source = R"(
layout(local_size_x = {threads}) in;
{block}
{shared}
void main() {{
  if (WORKGROUP >= parameters.workgroups) return;
{locals}{body}}}
)";

std::string device_macros(const Adapter& adapter, const shader::Shader& shader) {
  const shader::Capabilities& it = adapter.capabilities;
  const shader::MatrixShape matrix = it.matrices.value_or(shader::MatrixShape{});
  const std::initializer_list<std::pair<const char*, int>> macros = {
      {"IS_HARDWARE", it.is_hardware},
      {"HAS_SHUFFLES", shader.uses_subgroups()},
      {"HAS_MATRICES", shader.uses_matrices()},
      {"HAS_TEAMS", shader.body.find("TEAM_BARRIER") != std::string::npos},
      {"HAS_ROUNDING_CONTROL", adapter.rounding_control},
      {"HAS_NAN_CONTROL", adapter.nan_control},
      {"HAS_BYTES", it.bytes},
      {"HAS_SHORTS", it.shorts},
      {"HAS_FLOAT64", it.float64 != shader::Float64Support::None},
      {"SUBGROUP_SIZE", it.hardware.subgroup},
      {"MATRIX_ROWS", matrix.rows},
      {"MATRIX_COLUMNS", matrix.columns},
      {"MATRIX_DEPTH", matrix.depth}};
  std::string text;
  for (const auto& [name, value] : macros) {
    text += fmt::format("#define {} {}\n", name, value);
  }
  return text;
}

}  // namespace

std::size_t parameter_bytes(std::size_t buffers, std::size_t scalars) {
  return (sizeof(VkDeviceAddress) * buffers) + (sizeof(std::int32_t) * (scalars + 1));
}

std::string to_glsl(const shader::Shader& shader, const Adapter& adapter) {
  std::string members;
  std::string locals;
  for (const auto& [type, names] :
       {std::pair("uint64_t", &shader.buffers), std::pair("int", &shader.scalars)}) {
    for (const std::string& name : *names) {
      members += fmt::format("  {} {};\n", type, name);
      locals += fmt::format("  const {0} {1} = parameters.{1};\n", type, name);
    }
  }
  members += "  int workgroups;\n";
  const bool is_pushed = parameter_bytes(shader.buffers.size(), shader.scalars.size()) <=
                         adapter.properties.limits.maxPushConstantsSize;
  const std::string block =
      is_pushed ? "layout(push_constant) uniform Parameters {\n" + members + "} parameters;"
                : "layout(buffer_reference, std430) readonly buffer Parameters {\n" + members +
                      "};\nlayout(push_constant) uniform Push { Parameters parameters; };";
  std::string shared;
  for (const std::string& array : shader.shared) {
    shared += fmt::format("shared {};\n", array);
  }
  return "#version 460\n" + device_macros(adapter, shader) + basics_glsl + maths_glsl +
         shader::Dialect::library(adapter.capabilities) +
         fmt::format(fmt::runtime(main_source), fmt::arg("threads", shader.threads),
                     fmt::arg("block", block), fmt::arg("shared", shared),
                     fmt::arg("locals", locals), fmt::arg("body", shader.body));
}

}  // namespace offramp::vulkan
