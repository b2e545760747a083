#include "ir/ops/custom.hpp"

#include <map>

#include "ir/evaluation.hpp"
#include "ir/inference.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp::ir {
namespace {

/// Gives open sizes the names under which a shape rule sees them.
class SizeNames {
 public:
  TensorType publish(const Type& type) {
    TensorType published{type.dtype};
    for (const Dim& size : type.shape) {
      published.shape.push_back(size.is_constant() ? Dimension(size.value()) : name_of(size));
    }
    return published;
  }

  Type adopt(const TensorType& published) const {
    if (bit_width(published.dtype) == 0) {
      fail<ModelError>("the shape rule gave an output without an element type");
    }
    Type type{published.dtype};
    for (const Dimension& size : published.shape) {
      if (const auto* name = std::get_if<std::string>(&size)) {
        type.shape.push_back(sizes_.contains(*name) ? sizes_.at(*name) : Dim::unknown());
      } else if (std::get<std::int64_t>(size) < 0) {
        fail<ModelError>("the shape rule gave a negative size; an open size is given as a name");
      } else {
        type.shape.emplace_back(std::get<std::int64_t>(size));
      }
    }
    return type;
  }

 private:
  /// Different symbols may print alike.
  std::string name_of(const Dim& size) {
    std::string name = to_string(size);
    while (sizes_.emplace(name, size).first->second != size) {
      name += '\'';
    }
    return name;
  }

  std::map<std::string, Dim> sizes_;
};

}  // namespace

void Custom::fields(Fields& fields) const {
  fields("op", definition->name);
  for (const auto& attribute : attributes) {
    std::visit([&](const auto& value) { fields(attribute.first, value); }, attribute.second);
  }
}

Types Custom::infer(Inference& inference) const {
  SizeNames names;
  std::vector<TensorType> inputs;
  inputs.reserve(inference.input_count());
  for (int i = 0; i < inference.input_count(); ++i) {
    inputs.push_back(inference.has_input(i) ? names.publish(inference.input(i)) : TensorType());
  }
  auto outputs = transformed<Types>(definition->infer(inputs, attributes),
                                    [&](const TensorType& output) { return names.adopt(output); });
  if (outputs.empty()) {
    fail<ModelError>("the shape rule gave no outputs");
  }
  return outputs;
}

void Custom::evaluate(Evaluation& evaluation) const {
  std::vector<Tensor> inputs;
  inputs.reserve(evaluation.input_count());
  for (int i = 0; i < evaluation.input_count(); ++i) {
    inputs.push_back(evaluation.has_input(i) ? evaluation.input(i) : Tensor());
  }
  const std::vector<Tensor> outputs = definition->run(inputs, attributes);
  if (std::ssize(outputs) != evaluation.output_count()) {
    fail<ModelError>("the function gave {} outputs, but the shape rule {}", outputs.size(),
                     evaluation.output_count());
  }
  for (int i = 0; i < evaluation.output_count(); ++i) {
    evaluation.set_output(i, outputs[i]);
  }
}

}  // namespace offramp::ir
