#include <algorithm>

#include "ir/ops/arithmetic.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/kv_cache.hpp"
#include "ir/ops/softmax.hpp"
#include "passes/quantized/group.hpp"
#include "support/format.hpp"
#include "support/ranges.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/gpu/shader/lower.hpp"

namespace offramp::shader {
namespace {

using ScalarStep = ir::ScalarExpr::Step;

/// Whether the step is computed by a float64 function of the maths library.
bool calls_float64_function(const ScalarStep& step) {
  using enum ir::UnaryKind;
  if (step.kind == ScalarStep::Kind::Binary) {
    return step.dtype == DType::Float64 &&
           (step.binary == ir::BinaryKind::Pow || step.binary == ir::BinaryKind::Mod ||
            step.binary == ir::BinaryKind::Fmod);
  }
  if (step.kind != ScalarStep::Kind::Unary) {
    return false;
  }
  const bool is_arithmetic = step.unary == Sqrt || step.unary == Reciprocal;
  return !is_exact_on_integers(step.unary) && step.unary != IsNan &&
         (is_integer(step.dtype) || (step.dtype == DType::Float64 && !is_arithmetic));
}

bool calls_float64_function(const ir::Graph& graph, const ir::Node& node) {
  if (node.op.is<ir::Softmax>() || node.op.is<ir::Attention>() ||
      node.op.is<ir::CachedAttention>()) {
    return graph.type(node.output()).dtype == DType::Float64;
  }
  const auto dtypes = transformed<std::vector<DType>>(node.inputs, [&](const ir::ValueId input) {
    return input == ir::ValueId::None ? DType::Undefined : graph.type(input).dtype;
  });
  const std::optional<ir::ScalarExpr> formula = ir::scalar_expr_of(node.op, dtypes);
  return formula && std::ranges::any_of(formula->steps(), [](const ScalarStep& step) {
           return calls_float64_function(step);
         });
}

std::optional<std::string> refusal_of(const ir::Type& type, const Capabilities& capabilities) {
  const std::int64_t size = element_size(type.dtype);
  if ((type.dtype == DType::Float64 && capabilities.float64 == Float64Support::None) ||
      (size == 1 && !capabilities.bytes) || (size == 2 && !capabilities.shorts)) {
    return fmt::format("the device has no {} type", type.dtype);
  }
  if (const std::optional<Shape> shape = constants_of(type.shape)) {
    const std::size_t bytes = storage_size(type.dtype, element_count(*shape));
    if (bytes > capabilities.max_buffer_bytes) {
      return fmt::format("a {} takes {} bytes, and the device's largest buffer has {}", type, bytes,
                         capabilities.max_buffer_bytes);
    }
  }
  return std::nullopt;
}

}  // namespace

bool unpacks_weights(const ir::Graph& graph, const ir::Node& node) {
  return passes::dequantizes_weights(graph, node) && !is_plain(graph.type(node.inputs[0]).dtype);
}

std::optional<std::string> refusal(const ir::Graph& graph, const ir::Node& node,
                                   const Capabilities& capabilities) {
  if (unpacks_weights(graph, node)) {
    return refusal_of(graph.type(node.output()), capabilities);
  }
  if (!node.op.is<ir::Attention>()) {
    const auto found = gpu::find_lowering(graph, node);
    if (const auto* reason = std::get_if<std::string>(&found)) {
      return *reason;
    }
  }
  for (const ir::ValueIds* values : {&node.inputs, &node.outputs}) {
    for (const ir::ValueId value : *values) {
      if (auto reason = value == ir::ValueId::None ? std::nullopt
                                                   : refusal_of(graph.type(value), capabilities)) {
        return reason;
      }
    }
  }
  if (capabilities.float64 != Float64Support::Functions && calls_float64_function(graph, node)) {
    return "the device has no float64 functions";
  }
  return std::nullopt;
}

}  // namespace offramp::shader
