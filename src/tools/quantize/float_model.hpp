#pragma once

#include <map>
#include <set>
#include <vector>

#include "formats/onnx/model.hpp"
#include "offramp/quantize.hpp"

namespace offramp::quantizer {

using onnx::Name;
using NameSet = std::set<Name>;

/// Weights of 4 bits have a scale for so many neighbours along a row.
constexpr std::int64_t block_size = 32;

/// A node whose weights can be quantised.
struct Layer {
  /// A Gemm counts as a MatMul. As the writer makes them, its only attribute is `transB`.
  enum class Kind : std::uint8_t { Conv, MatMul, Embedding };

  Kind kind;
  const onnx::NodeDef* node;
  Tensor weights;
  /// The axis of the weights that has a scale for each index.
  int channel_axis = 0;
  /// Of a Conv or a Gemm, unless it is computed. It is zeros if the node has none.
  Tensor bias = {};
  /// Of a dynamic product that reads a LayerNormalization: see `balance_after_norm`.
  std::vector<float> balance = {};

  /// Of its weights.
  int bits = 8;

  bool is_in_blocks() const { return bits == 4; }
  bool has_bias() const { return bias.dtype() != DType::Undefined; }
};

/// The values that are kept as bytes from the node that makes them on, each with the value whose
/// range it has.
using StoredValues = std::map<Name, Name>;

/// A simplified float model, and what can be quantised in it.
class FloatModel {
 public:
  /// Dynamic quantisation finds no convolutions. `excluded` are the labels of nodes.
  FloatModel(std::shared_ptr<const onnx::ModelFile> file, const QuantizeOptions& settings,
             const NameSet& excluded);

  const std::shared_ptr<const onnx::ModelFile>& file() const { return file_; }
  const std::vector<Layer>& layers() const { return layers_; }

  /// The Relu or Clip that alone reads the node's result; null if there is none.
  const onnx::NodeDef* clamp_after(const onnx::NodeDef& node) const;
  /// The result of that, or else of the node itself.
  Name clamped_result(const onnx::NodeDef& node) const;

  /// Given which layers are quantised. Fewer layers never store more.
  StoredValues stored_values(const std::vector<bool>& quantized) const;

 private:
  std::optional<Layer> layer_of(const onnx::NodeDef& node, const QuantizeOptions& settings) const;
  /// Null unless it is a finite constant that is not empty, of Float32 or of `other`.
  const Tensor* weights_named(Name name, DType other = DType::Float32) const;
  /// Empty unless a norm with constant gains makes the value, which has that many channels.
  std::vector<float> balance_of(Name value, std::int64_t channels) const;
  NameSet answers() const;
  NameSet worth_storing(const std::vector<bool>& quantized) const;

  std::shared_ptr<const onnx::ModelFile> file_;
  std::map<Name, const Tensor*> constants_;
  std::map<Name, std::vector<const onnx::NodeDef*>> readers_;
  std::map<Name, const onnx::NodeDef*> norms_;
  NameSet outputs_;
  /// What excluded nodes read and make.
  NameSet kept_exact_;
  std::vector<Layer> layers_;
};

/// The labels of the nodes of `simplified` that `exclude` names, as they are or as they were in
/// `original`. Throws an InputError for an entry that names none.
NameSet excluded_nodes(const onnx::ModelFile& original, const onnx::ModelFile& simplified,
                       const std::vector<std::string>& exclude);

/// Fills in what the importer needs of a model that was built or edited.
std::shared_ptr<const onnx::ModelFile> make_loadable(onnx::ModelFile model);

bool is_float_tensor(const onnx::PortDef& port);

}  // namespace offramp::quantizer
