#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <future>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "offramp/export.hpp"
#include "offramp/options.hpp"
#include "offramp/report.hpp"
#include "offramp/value.hpp"

namespace offramp {

/// Values by name, in the order in which they were added.
class OFFRAMP_API NamedValues {
 public:
  using Entry = std::pair<std::string, Value>;

  NamedValues() = default;
  NamedValues(std::initializer_list<Entry> entries);

  /// Adds the value, or replaces the one of that name.
  void set(std::string name, Value value);
  /// Null if there is none.
  const Value* find(std::string_view name) const;
  /// Throws an InputError if there is none.
  const Value& at(std::string_view name) const;

  std::size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
};

/// A fixed size, or the name of an open one.
using Dimension = std::variant<std::int64_t, std::string>;

/// An input or output of a model.
struct ValueInfo {
  std::string name;
  /// For a sequence this and the shape describe its elements; for a map, its values.
  DType dtype = DType::Undefined;
  /// None if the rank is open too.
  std::optional<std::vector<Dimension>> shape;
  Value::Kind kind = Value::Kind::Tensor;
  /// Whether the value may be absent.
  bool optional = false;
};

/// A loaded model. Any number of threads may use it at once, and copies share it.
class OFFRAMP_API Model {
 public:
  /// What a run must supply. A run may also replace any initializer that the file lists as an
  /// input.
  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;

  /// Returns contiguous host tensors that belong to the caller, in the order of `outputs()`.
  ///
  /// Floats of another width are converted. So are integers, unless a value would change.
  NamedValues run(const NamedValues& inputs, const RunOptions& options = {}) const;

  /// Runs on a background thread; errors arrive in the future. Blocks while the queue is full.
  /// Destroying the last copy of the model waits for its requests.
  std::future<NamedValues> submit(NamedValues inputs, RunOptions options = {}) const;

  Explanation explain() const;

  /// Runs once, waiting for every step in order to time it.
  std::vector<StepTime> profile(const NamedValues& inputs) const;

  class Impl;
  explicit Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

 private:
  std::shared_ptr<Impl> impl_;
};

/// Maps the file, which must not change while the model is in use.
OFFRAMP_API Model load(const std::filesystem::path& path, const Options& options = {});

/// Copies the bytes. The model cannot refer to external data.
OFFRAMP_API Model load(std::span<const std::byte> bytes, const Options& options = {});

}  // namespace offramp
