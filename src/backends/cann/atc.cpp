#include "backends/cann/atc.hpp"

#include <array>
#include <cmath>

#include "backends/cann/ascend.hpp"
#include "device/device.hpp"
#include "formats/onnx/write/write.hpp"
#include "ir/builder.hpp"
#include "ir/ops/activation.hpp"
#include "platform/child_process.hpp"
#include "platform/file.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp::cann {
namespace {

using device::CompileError;

/// Only the first keeps float32. Despite its name, force_fp32 is cube_fp16in_fp32out: it gives
/// convolutions and products float16 inputs.
constexpr auto precision_modes = std::to_array<std::string_view>(
    {"must_keep_origin_dtype", "force_fp32", "cube_fp16in_fp32out", "force_fp16",
     "allow_fp32_to_fp16", "allow_mix_precision", "allow_mix_precision_fp16", "allow_fp32_to_bf16",
     "allow_mix_precision_bf16"});

std::string precision_mode_of(const device::DeviceConfig& config) {
  std::string mode =
      config.text("precision_mode",
                  config.precision == Precision::Fp16 ? "force_fp16" : "must_keep_origin_dtype");
  if (!contains(precision_modes, mode)) {
    fail<InputError>("option 'cann.precision_mode': expected one of {}, found '{}'",
                     join(precision_modes), mode);
  }
  return mode;
}

/// Such as "input0:1,3,224,224;input1:8". A scalar has no sizes to give.
std::string input_shapes(const ir::Graph& graph) {
  std::vector<std::string> shapes;
  for (const ir::Port& input : graph.inputs()) {
    if (const Dims& shape = graph.type(input.value).shape; !shape.empty()) {
      shapes.push_back(fmt::format("{}:{}", input.name, join(shape, ",")));
    }
  }
  return join(shapes, ";");
}

/// What every chip can run in every precision mode.
ir::Graph plainest_graph() {
  ir::Graph graph;
  const ir::ValueId x = graph.add_input("input0", {DType::Float16, {1, 16}});
  graph.add_output("output0",
                   ir::Builder(graph).add(ir::Activation{ir::ActivationKind::Relu}, {x}));
  return graph;
}

}  // namespace

std::filesystem::path find_atc() {
  std::filesystem::path program = toolkit_folder() / "bin/atc";
  if (!may_execute(program)) {
    fail<DeviceError>("CANN's compiler is missing; expected it at {}", program.string());
  }
  return program;
}

Atc::Atc(const device::DeviceConfig& config, const std::string& chip)
    : program_(find_atc()),
      chip_(config.text("soc_version", chip)),
      precision_mode_(precision_mode_of(config)),
      time_limit_(config.number("compile_seconds", 1800)) {
  if (std::isnan(time_limit_) || time_limit_ <= 0) {
    fail<InputError>("option 'cann.compile_seconds': expected more than 0, found {}", time_limit_);
  }
}

bool Atc::lowers_precision() const {
  return precision_mode_ != precision_modes.front();
}

/// AscendCL gives only the version of its interface, so the toolkit goes by atc's file.
std::string Atc::identity() const {
  std::array<std::int32_t, 3> version = {};
  acl().aclrtGetVersion(&version[0], &version[1], &version[2]);
  std::error_code ignored;
  return fmt::format("{} {} {} {} {} ", chip_, precision_mode_, join(version, "."),
                     canonical(program_, ignored).string(),
                     last_write_time(program_, ignored).time_since_epoch().count());
}

std::string Atc::compile(const ir::Graph& fixed) const {
  if (is_broken_) {
    fail<CompileError>("{}", probe_failure_);
  }
  try {
    return run(fixed);
  } catch (const CompileError&) {
    if (!has_hung_) {
      std::call_once(probed_, [&] { probe(); });
    }
    throw;
  }
}

void Atc::probe() const {
  try {
    run(plainest_graph());
  } catch (const CompileError& error) {
    probe_failure_ = fmt::format(
        "atc cannot compile even a single Relu, and is not tried again for this model: {}",
        error.what());
    is_broken_ = true;
  }
}

std::string Atc::run(const ir::Graph& fixed) const {
  if (has_hung_) {
    fail<CompileError>(
        "atc was stopped after {} seconds, and is not tried again for this model; "
        "cann.compile_seconds sets the limit",
        time_limit_);
  }
  const WorkFolder folder;
  folder.write("partition.onnx", onnx::to_bytes(onnx::export_graph(fixed, export_options)));
  std::vector<std::string> command = {program_,
                                      "--framework=5",
                                      "--model=partition.onnx",
                                      "--output=partition",
                                      "--soc_version=" + chip_,
                                      "--precision_mode=" + precision_mode_};
  if (const std::string shapes = input_shapes(fixed); !shapes.empty()) {
    command.push_back("--input_shape=" + shapes);
  }
  const ProgramOutcome outcome = run_program(std::move(command), folder, time_limit_);
  if (outcome.timed_out) {
    has_hung_ = true;
  }
  if (!outcome.failure.empty() || !exists(folder.path() / "partition.om")) {
    fail<CompileError>("atc {}: {}", outcome.failure.empty() ? "wrote no model" : outcome.failure,
                       outcome.log);
  }
  return folder.read("partition.om");
}

}  // namespace offramp::cann
