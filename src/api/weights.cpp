#include "api/weights.hpp"

#include <set>

#include "api/conform.hpp"
#include "support/fail.hpp"
#include "tensor/file_buffer.hpp"

namespace offramp {

namespace {

Tensor replacement_for(const Tensor& old, const Value& given) {
  const ir::Type type = ir::Type::of(old);
  const Tensor tensor = conform_input(given, type).tensor();
  if (ir::Type::of(tensor) != type) {
    fail<InputError>("expected {}, found {}", type, ir::Type::of(given.tensor()));
  }
  return tensor.clone();
}

}  // namespace

std::vector<ValueInfo> list_weights(const formats::Document& document) {
  std::vector<ValueInfo> infos;
  for (const formats::Weight& weight : document.weights()) {
    const Shape& shape = weight.tensor->shape();
    infos.push_back({std::string(weight.name), weight.tensor->dtype(),
                     std::vector<Dimension>(shape.begin(), shape.end())});
  }
  return infos;
}

const Tensor& find_weight(const formats::Document& document, std::string_view name) {
  const Tensor* found = nullptr;
  for (const formats::Weight& weight : document.weights()) {
    found = weight.name == name ? weight.tensor : found;
  }
  if (found == nullptr) {
    fail<InputError>("the model has no weight named '{}'", name);
  }
  return *found;
}

formats::DocumentPtr with_weights(const formats::Document& document, const NamedValues& weights) {
  std::map<std::string_view, const Tensor*> olds;
  for (const formats::Weight& weight : document.weights()) {
    olds[weight.name] = weight.tensor;
  }
  formats::Document::Replacements replacements;
  for (const auto& [name, value] : weights) {
    const Tensor& old = olds.contains(name) ? *olds.at(name) : find_weight(document, name);
    try {
      replacements[name] = replacement_for(old, value);
    } catch (...) {
      rethrow_with_context(fmt::format("weight '{}'", name));
    }
  }
  return document.with_weights(replacements);
}

void keep_weights_readable(const formats::Document& document, bool in_memory) {
  std::vector<Tensor> weights;
  std::set<const Tensor*> places;
  for (const formats::Weight& weight : document.weights()) {
    weights.push_back(*weight.tensor);
    places.insert(weight.tensor);
  }
  if (in_memory) {
    std::ranges::for_each(weights, pin);
  } else {
    keep_readable(weights);
  }
  // Copies of the document share their nested graphs, and so the buffers in them.
  document.for_each_tensor([&](const Tensor& tensor) {
    if (!places.contains(&tensor)) {
      pin(tensor);
    }
  });
}

formats::DocumentPtr with_own_buffers(const formats::Document& document) {
  formats::Document::Replacements copies;
  for (const formats::Weight& weight : document.weights()) {
    copies[weight.name] = with_own_buffer(*weight.tensor);
  }
  return document.with_weights(copies);
}

}  // namespace offramp
