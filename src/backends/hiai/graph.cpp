#include <hiai_ir_build.h>

#include "backends/hiai/target.hpp"
#include "device/device.hpp"
#include "tensor/convert.hpp"

namespace offramp::kirin {
namespace {

using device::CompileError;

Shape shape_of(const ir::Graph& graph, const ir::Port& port) {
  return four_axes(*constants_of(graph.type(port.value).shape));
}

/// The DDK's buffer has no destructor.
class ModelBuffer {
 public:
  ModelBuffer() = default;
  ModelBuffer(const ModelBuffer&) = delete;
  ModelBuffer& operator=(const ModelBuffer&) = delete;
  ~ModelBuffer() {
    if (buffer_.data != nullptr) {
      builder_.ReleaseModelBuff(buffer_);
    }
  }

  std::string build(ge::Model& model) {
    if (!builder_.CreateModelBuff(model, buffer_)) {
      fail<CompileError>("HiAI cannot make a buffer for the model");
    }
    if (!builder_.BuildIRModel(model, buffer_)) {
      fail<CompileError>(
          "HiAI rejects the graph, or its 200 MiB cannot hold the weights; the "
          "system log may say which");
    }
    return {static_cast<const char*>(buffer_.data), buffer_.length};
  }

 private:
  domi::HiaiIrBuild builder_;
  domi::ModelBufferData buffer_;
};

}  // namespace

Shape four_axes(Shape shape) {
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  return shape;
}

void Target::Facts::require(std::string_view version) const {
  if (firmware < version) {
    fail<UnsupportedError>("it needs firmware {}, and this is {}", version, firmware);
  }
}

Target::Handle Target::input(const ir::Graph& source, std::size_t position) {
  auto data = add<hiai::op::Data>();
  data.update_input_desc_x(ge::TensorDesc(ge::Shape(shape_of(source, source.inputs()[position])),
                                          ge::FORMAT_NCHW, ge::DT_FLOAT));
  // Its attribute `index` is reserved and must stay 0. The order is that of `inputs`.
  inputs.push_back(data);
  return data.GetOutput(0);
}

Target::Handle Target::constant(const Tensor& tensor, const graph_builder::Site& /*reader*/,
                                int /*input*/) {
  return literal(tensor.reshaped(four_axes(tensor.shape())));
}

/// A graph's outputs are operators, not their results, so each gets one of its own.
void Target::output(const ir::Graph& source, std::size_t position, const Handle& handle) {
  reshape(handle, shape_of(source, source.outputs()[position]));
  outputs.push_back(operators_.back());
}

Target::Handle Target::literal(const Tensor& tensor) {
  const Tensor dense = tensor.contiguous();
  const ge::TensorDesc description(ge::Shape(dense.shape()), ge::FORMAT_NCHW,
                                   dense.dtype() == DType::Int32 ? ge::DT_INT32 : ge::DT_FLOAT);
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(dense.bytes());
  return add<hiai::op::Const>()
      .set_attr_value(std::make_shared<ge::Tensor>(description, bytes, dense.byte_size()))
      .GetOutput(0);
}

Target::Handle Target::int32_list(const Shape& values) {
  return literal(from_ints(DType::Int32, {std::ssize(values)}, values));
}

Target::Handle Target::reshape(const Handle& x, const Shape& shape) {
  const Handle sizes = int32_list(four_axes(shape));
  return add<hiai::op::Reshape>().set_input_x(x).set_input_shape(sizes).GetOutput(0);
}

void check_support(const ir::Graph& graph, ir::NodeId node, const std::string& firmware) {
  translator_for(firmware).check(graph, node);
}

std::string build_offline_model(const ir::Graph& graph, const std::string& firmware) {
  Target target;
  translator_for(firmware).translate(graph, target);
  ge::Graph whole("partition");
  whole.SetInputs(target.inputs).SetOutputs(target.outputs);
  ge::Model model("partition", OFFRAMP_VERSION);
  model.SetGraph(whole);
  return ModelBuffer().build(model);
}

}  // namespace offramp::kirin
