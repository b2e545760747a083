#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/model_bytes.hpp"
#include "offramp/options.hpp"

// A TFLite file as plain structs. Every index in them has been checked.

namespace offramp::tflite {

using Ints = std::vector<std::int64_t>;

/// Stands for an optional input that is left out.
constexpr int absent = -1;

/// The scale is Float32 and the zero point Int64. They have the shapes that `ir::Dequantize` takes.
struct Quantization {
  Tensor scale;
  Tensor zero_point;
  int axis = 0;
  std::int64_t block_size = 0;
};

struct TensorDef {
  /// Unique in its subgraph, and not empty.
  std::string name;
  /// The handle of a variable or a table is an Int32.
  DType dtype = DType::Undefined;
  /// An open size is negative.
  Shape shape = {};
  /// The elements of a constant, made dense. Otherwise it has no dtype.
  Tensor data = {};
  std::optional<Quantization> quantization = {};
  /// Whether it is the state of a recurrent op, which that op overwrites.
  bool is_variable = false;
  /// If not empty, why no op can use the tensor.
  std::string refusal = {};

  bool is_constant() const { return data.dtype() != DType::Undefined; }
};

struct Operator {
  /// The file names no operators, so this is the name of the first output, if there is one.
  std::string name;
  /// A builtin such as "CONV_2D", or a custom code.
  std::string type;
  bool is_custom = false;
  std::vector<int> inputs = {};
  std::vector<int> outputs = {};
  /// Those of a builtin, with their defaults, under the schema's names.
  Attributes options = {};
  std::string custom_options = {};
  /// The subgraphs that it runs, in the order of its options.
  std::vector<int> subgraphs = {};
};

struct Port {
  std::string name;
  int tensor;
};

struct Subgraph {
  std::vector<TensorDef> tensors;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// In the order in which they run.
  std::vector<Operator> operators;
};

struct Model {
  std::vector<std::shared_ptr<const Subgraph>> subgraphs;
  /// The subgraph that a run enters.
  int entry = 0;
  std::map<std::string, std::string> metadata;

  const Subgraph& main() const { return *subgraphs[entry]; }
};

/// By the identifier in its first bytes.
bool is_tflite(std::string_view head);

/// With a `signature`, the model is entered there and its ports take that signature's names. Throws
/// a ModelError for a malformed file, and an InputError if it has no such signature.
Model read_model(const formats::ModelBytes& bytes, const std::optional<std::string>& signature,
                 const Limits& limits);

}  // namespace offramp::tflite
