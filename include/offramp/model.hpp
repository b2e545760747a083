#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "offramp/export.hpp"
#include "offramp/options.hpp"
#include "offramp/report.hpp"
#include "offramp/session.hpp"
#include "offramp/source.hpp"
#include "offramp/value.hpp"

namespace offramp {

/// What the integers of a quantised tensor stand for: `(integer - zero_point) * scale`.
struct Quantization {
  double scale = 1;
  std::int64_t zero_point = 0;
};

/// An input, output or weight of a model.
struct ValueInfo {
  std::string name;
  /// For a sequence this and the shape describe its elements; for a map, its values.
  DType dtype = DType::Undefined;
  /// None if the rank is open too.
  std::optional<std::vector<Dimension>> shape;
  Value::Kind kind = Value::Kind::Tensor;
  /// Whether the value may be absent.
  bool optional = false;
  /// Set for an input that the model dequantises, or an output that it quantises.
  std::optional<Quantization> quantization = {};
};

/// A loaded model. Any number of threads may use it at once, and copies share it.
class OFFRAMP_API Model {
 public:
  /// What a run must supply. A run may also replace any initializer that the file lists as an
  /// input.
  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  /// The file's `metadata_props`.
  const std::map<std::string, std::string>& metadata() const;

  /// Returns contiguous tensors that belong to the caller, in the order of `outputs()`. They are on
  /// the host unless the options say otherwise.
  ///
  /// Floats of another width are converted. So are integers, unless a value would change.
  NamedValues run(const NamedValues& inputs, const RunOptions& options = {}) const;

  /// Runs on a background thread; errors arrive in the future. Blocks while the queue is full.
  /// Destroying the last copy of the model waits for its requests.
  std::future<NamedValues> submit(NamedValues inputs, RunOptions options = {}) const;

  /// Starts a series of runs that keep their state. `state` maps each input of the state to the
  /// output that feeds it next. If it is empty, the pairs are found by their usual names:
  /// `past_key_values.*` with `present.*`, and `past_*` with `present_*`.
  Session session(const std::map<std::string, std::string>& state = {}) const;

  Explanation explain() const;

  /// Times each step, with the device's own clock, in as many runs as asked.
  Profile profile(const NamedValues& inputs, int runs = 10) const;

  /// The initializers and Constant nodes of the main graph.
  std::vector<ValueInfo> weights() const;
  /// A copy.
  Tensor weight(std::string_view name) const;
  /// Replaces weights with copies of the same shape, and compiles the model again. Each run sees
  /// all of the change or none of it. The file is left as it is.
  void set_weights(const NamedValues& weights);

  /// Gives back the working memory that is kept between runs. Later runs allocate it again.
  void release_memory() const;

  class Impl;
  explicit Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

 private:
  friend class ModelGraph;

  std::shared_ptr<Impl> impl_;
};

OFFRAMP_API Model load(const ModelSource& source, const Options& options = {});

}  // namespace offramp
