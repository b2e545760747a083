#include "formats/onnx/write/public_attributes.hpp"

#include "formats/onnx/write/attributes.hpp"
#include "support/ranges.hpp"

namespace offramp::onnx {
namespace {

struct AttributeMaker {
  ModelFile& file;
  Name name;

  Attribute operator()(std::int64_t value) const { return integer_attribute(name, value); }
  /// A file holds only float32, and the graph must compute what its file would.
  Attribute operator()(double value) const {
    return real_attribute(name, static_cast<float>(value));
  }
  Attribute operator()(const std::string& value) const {
    return text_attribute(name, file.keep(value));
  }
  Attribute operator()(const Tensor& value) const { return tensor_attribute(name, value); }
  Attribute operator()(const std::vector<std::int64_t>& values) const {
    return integers_attribute(name, values);
  }
  Attribute operator()(std::vector<double> values) const {
    for (double& value : values) {
      value = static_cast<float>(value);
    }
    return reals_attribute(name, std::move(values));
  }
  Attribute operator()(const std::vector<std::string>& values) const {
    return texts_attribute(name, keep_all(file, values));
  }
};

}  // namespace

Names keep_all(ModelFile& file, const std::vector<std::string>& texts) {
  return transformed<Names>(texts, [&](const std::string& text) { return file.keep(text); });
}

std::pair<Name, Name> split_op_name(Name name) {
  const std::size_t dot = name.rfind('.');
  if (dot == Name::npos) {
    return {Name(), name};
  }
  const Name domain = name.substr(0, dot);
  return {domain == "ai.onnx" ? Name() : domain, name.substr(dot + 1)};
}

std::vector<Attribute> from_public(ModelFile& file, const offramp::Attributes& attributes) {
  std::vector<Attribute> converted;
  for (const auto& [name, value] : attributes) {
    converted.push_back(std::visit(AttributeMaker{file, file.keep(name)}, value));
  }
  return converted;
}

}  // namespace offramp::onnx
