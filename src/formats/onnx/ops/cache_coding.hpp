#pragma once

#include "formats/onnx/node.hpp"

namespace offramp::onnx {

/// How a key-value cache stores rows of [B, H, S, D]: as they are, or as multiples of a scale in 8
/// or 4 bits.
class CacheCoding {
 public:
  /// `which` is 0 for the keys and 1 for the values, whose caches are inputs 3 and 4. `rows` are
  /// the new ones. The keys' scale is input `first_scale`, and the values' the next.
  CacheCoding(Node& node, int which, Wire rows, int first_scale, bool is_packed);

  bool is_quantized() const { return static_cast<bool>(scale_); }
  Wire encode(Wire rows) const;
  Wire decode(Wire cache) const;

 private:
  Node* node_;
  DType dtype_;
  DType stored_ = DType::Undefined;
  bool is_packed_;
  Wire scale_;
};

}  // namespace offramp::onnx
