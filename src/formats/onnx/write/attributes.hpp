#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "formats/onnx/model.hpp"

// Attributes that know their kind, as the writer needs. The caller keeps names and texts alive.

namespace offramp::onnx {

inline Attribute integer_attribute(Name name, std::int64_t value) {
  return {.name = name, .integers = {value}, .kind = Attribute::Kind::Integer};
}
inline Attribute integers_attribute(Name name, std::vector<std::int64_t> values) {
  return {.name = name, .integers = std::move(values), .kind = Attribute::Kind::Integers};
}
inline Attribute real_attribute(Name name, double value) {
  return {.name = name, .reals = {value}, .kind = Attribute::Kind::Real};
}
inline Attribute reals_attribute(Name name, std::vector<double> values) {
  return {.name = name, .reals = std::move(values), .kind = Attribute::Kind::Reals};
}
inline Attribute text_attribute(Name name, Name value) {
  return {.name = name, .texts = {value}, .kind = Attribute::Kind::Text};
}
inline Attribute texts_attribute(Name name, Names values) {
  return {.name = name, .texts = std::move(values), .kind = Attribute::Kind::Texts};
}
inline Attribute tensor_attribute(Name name, Tensor value) {
  return {.name = name, .tensor = std::move(value), .kind = Attribute::Kind::Tensor};
}
inline Attribute graph_attribute(Name name, GraphDef value) {
  return {.name = name,
          .graph = std::make_shared<GraphDef>(std::move(value)),
          .kind = Attribute::Kind::Graph};
}

}  // namespace offramp::onnx
