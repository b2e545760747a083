#include "formats/tflite/ops/table.hpp"

#include <algorithm>

#include "formats/tflite/file/custom_options.hpp"
#include "formats/tflite/scope.hpp"
#include "ir/ops/custom.hpp"

namespace offramp::tflite {

Outputs translate_each_part(Node& node, Translator translator) {
  node.select_part(ComplexPart::Real);
  Outputs outputs = translator(node);
  if (is_complex(node.output_tensor().dtype)) {
    node.select_part(ComplexPart::Imaginary);
    outputs.imaginary = translator(node).wires;
  }
  return outputs;
}

Translator find_translator(const Operator& op) {
  static const auto translators = [] {
    std::map<std::pair<bool, std::string_view>, Translator> all;
    for (const OpTable table :
         {control_ops, convolution_ops, detection_ops, elementwise_ops, generator_ops, indexing_ops,
          linear_ops, recurrent_ops, reduction_ops, resize_ops, resource_ops, shape_ops, signal_ops,
          slicing_ops, stablehlo_ops}) {
      for (const OpEntry& entry : table) {
        all[{entry.is_custom, entry.type}] = entry.translator;
      }
    }
    return all;
  }();
  const auto found = translators.find({op.is_custom, op.type});
  return found == translators.end() ? nullptr : found->second;
}

const CustomOp* find_custom_op(std::span<const CustomOp> ops, const Operator& op) {
  const auto found = std::ranges::find(ops, op.type, &CustomOp::name);
  return found == ops.end() ? nullptr : &*found;
}

Outputs translate_custom_op(Node& node, const CustomOp& op) {
  const Operator& definition = node.definition();
  ir::Custom custom{{node.scope().session().custom_ops, &op}, definition.options};
  if (const std::string& bytes = definition.custom_options; !bytes.empty()) {
    const std::vector<std::uint8_t> raw(bytes.begin(), bytes.end());
    custom.attributes = parse_custom_options(bytes).value_or(
        Attributes{{"custom_options", Tensor::of({std::ssize(raw)}, raw)}});
  }
  const auto inputs = transformed<ir::ValueIds>(definition.inputs, [&](int tensor) {
    return tensor == absent ? ir::ValueId::None : node.scope().result(tensor);
  });
  return ir::wires_of(node, node.add_multi(std::move(custom), inputs));
}

}  // namespace offramp::tflite
