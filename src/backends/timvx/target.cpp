#include "backends/timvx/target.hpp"

#include <tim/vx/ops/elementwise.h>

#include "device/device.hpp"
#include "ir/ops/conv.hpp"

namespace offramp::timvx {
namespace {

using graph_builder::Affine;
using graph_builder::Site;

vx::DataType data_type(DType dtype) {
  switch (dtype) {
    case DType::Int8: return vx::DataType::INT8;
    case DType::UInt8: return vx::DataType::UINT8;
    case DType::Int32: return vx::DataType::INT32;
    default: return vx::DataType::FLOAT32;
  }
}

/// `channel_axis` counts in TIM-VX's order.
vx::TensorSpec spec_of(DType dtype, const Shape& shape, vx::TensorAttribute role,
                       const std::optional<Affine>& affine, int channel_axis = 0) {
  vx::Quantization quantization;
  if (affine && affine->scales.size() > 1) {
    quantization = {vx::QuantType::SYMMETRIC_PER_CHANNEL, channel_axis, affine->scales,
                    std::vector<std::int32_t>(affine->scales.size(), 0)};
  } else if (affine) {
    quantization = {vx::QuantType::ASYMMETRIC, affine->scales[0], affine->zero_point};
  }
  return {data_type(dtype), reversed(shape), role, quantization};
}

/// Quantisation belongs to a tensor here, so all who touch one must agree on it.
std::optional<Affine> affine_of(const ir::Graph& graph, ir::ValueId value) {
  std::vector<std::optional<Affine>> views;
  if (const auto* maker = graph.produced_by<graph_builder::OnIntegers>(value)) {
    views.push_back(maker->output);
  }
  for (const ir::NodeId id : graph.uses(value)) {
    const Site reader(graph, id);
    for (std::size_t i = 0; reader.integers() != nullptr && i < reader.node.inputs.size(); ++i) {
      if (reader.node.inputs[i] == value) {
        views.push_back(reader.integers()->inputs[i]);
      }
    }
  }
  for (const std::optional<Affine>& view : views) {
    Site::require(view == views.front(), "its tensors have one scale and zero point each");
  }
  return views.empty() ? std::nullopt : views.front();
}

Target::Handle create(vx::Graph& graph, const vx::TensorSpec& spec, const void* data = nullptr) {
  Target::Handle tensor = graph.CreateTensor(spec, data);
  if (!tensor) {
    fail<device::CompileError>("TIM-VX cannot make a tensor of {} bytes", spec.GetByteSize());
  }
  return tensor;
}

Target::Handle create(vx::Graph& graph, const ir::Graph& source, ir::ValueId value,
                      vx::TensorAttribute role) {
  const ir::Type& type = source.type(value);
  return create(graph,
                spec_of(type.dtype, *constants_of(type.shape), role, affine_of(source, value)));
}

/// The driver drops an op that moves no byte, such as a Reshape, and may then leave an output on
/// either side of it unwritten. So an output that nodes also read is a copy of an inner tensor.
bool is_made_in_place(const ir::Graph& graph, ir::ValueId value) {
  return graph.is_output(value) && graph.uses(value).empty();
}

}  // namespace

Target::Target(vx::Context& context) : graph(context.CreateGraph()) {
  if (!graph) {
    fail<device::CompileError>("TIM-VX cannot make a graph");
  }
}

Target::Handle Target::input(const ir::Graph& source, std::size_t position) {
  return inputs.emplace_back(create(*graph, source, source.inputs()[position].value, vx::INPUT));
}

Target::Handle Target::constant(const Tensor& tensor, const Site& reader, int input) {
  Shape shape = tensor.shape();
  int channel_axis = tensor.rank() - 1;
  if (const auto* conv = reader.op().as<ir::Conv>();
      conv != nullptr && input == 1 &&
      graph_builder::is_depthwise(reader.graph, reader.node, conv->groups)) {
    std::swap(shape[0], shape[1]);
    channel_axis = 2;
  }
  const auto* integers = reader.integers();
  return create(*graph,
                spec_of(tensor.dtype(), shape, vx::CONSTANT,
                        integers != nullptr ? integers->inputs[input] : std::nullopt, channel_axis),
                constants.emplace_back(tensor.contiguous()).bytes());
}

void Target::output(const ir::Graph& source, std::size_t position, Handle handle) {
  if (const ir::ValueId value = source.outputs()[position].value;
      !is_made_in_place(source, value)) {
    // A copy that the driver keeps, as it does not a DataConvert to the same type.
    handle = add<vx::ops::Maximum>({handle, handle}, create(*graph, source, value, vx::OUTPUT));
  }
  outputs.push_back(std::move(handle));
}

Target::Handle Target::result(const Site& site) const {
  const ir::ValueId value = site.node.output();
  return create(*graph, site.graph, value,
                is_made_in_place(site.graph, value) ? vx::OUTPUT : vx::TRANSIENT);
}

Target::Handle Target::like(const Handle& other, const Shape& shape) const {
  return create(*graph,
                {other->GetDataType(), reversed(shape), vx::TRANSIENT, other->GetQuantization()});
}

Target::Handle Target::scalar(float value, int rank) {
  const Tensor& tensor = constants.emplace_back(Tensor::of<float>(Shape(rank, 1), {value}));
  return create(*graph, spec_of(tensor.dtype(), tensor.shape(), vx::CONSTANT, {}), tensor.bytes());
}

}  // namespace offramp::timvx
