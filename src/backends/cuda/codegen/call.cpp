#include "backends/cuda/codegen/call.hpp"

#include <numeric>

#include "support/format.hpp"
#include "toolkits/gpu/loop_ir/schedule.hpp"

namespace offramp::cuda {
namespace {

std::string describe(const LibraryEpilogue& epilogue) {
  return fmt::format("{} {}", epilogue.bias.has_value(), epilogue.residual.has_value());
}

std::string describe(const Matrices& matrices) {
  return fmt::format("{} {} {} {}", alignment_of(matrices.location), matrices.row_major,
                     matrices.line_stride, matrices.batch_stride);
}

std::string describe(const KernelCall& call) {
  std::string text =
      fmt::format("{} {} {} {}", call.source, call.blocks, call.threads, call.cluster);
  for (const Argument& argument : call.arguments) {
    text += argument.bytes;
  }
  return text;
}

std::string describe(const BlasCall& call) {
  return fmt::format("blas {} {} {} {} {} {} {} {} {} {}", call.dtype, call.tf32, call.batch,
                     call.rows, call.columns, call.depth, describe(call.a), describe(call.b),
                     call.out.dtype, describe(call.epilogue));
}

std::string describe(const DnnCall& call) {
  const gpu::Window& window = call.window;
  return fmt::format("dnn {} {} {} {} {} {} {} {} {} {}", call.x.dtype, call.tf32, call.transposed,
                     bracketed(call.x.shape), bracketed(call.weights.shape),
                     bracketed(window.strides), bracketed(window.dilations),
                     bracketed(window.pads_before), bracketed(window.pads_after),
                     describe(call.epilogue));
}

}  // namespace

std::string signature(const Call& call) {
  return std::visit([](const auto& it) { return describe(it); }, call);
}

int alignment_of(Location location) {
  return static_cast<int>(std::gcd(location.offset, gpu::vector_bytes));
}

}  // namespace offramp::cuda
