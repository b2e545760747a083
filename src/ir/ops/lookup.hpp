#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/op.hpp"

// Ops on vocabularies and maps.

namespace offramp::ir {

/// For each element, the Int64 position of the first equal key, or the number of keys if none is.
/// NaN equals NaN.
struct Find {
  static constexpr std::string_view name = "Find";

  explicit Find(Tensor vocabulary);

  void fields(Fields& fields) const { fields("keys", keys); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;

  Tensor keys;
  std::unordered_map<std::string, std::int64_t> positions;
};

/// Counts the known n-grams in each row of Int64 [N, length], giving Float32 [N, width].
struct CountNgrams {
  static constexpr std::string_view name = "CountNgrams";
  /// The column in which each n-gram is counted.
  std::map<std::vector<std::int64_t>, std::int64_t> columns;
  std::int64_t width;
  std::int64_t longest;
  /// The most tokens that may lie between neighbours in an n-gram.
  std::int64_t max_skip;

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// A sequence with one map from `keys` to each row of a matrix.
struct ZipMap {
  static constexpr std::string_view name = "ZipMap";
  Tensor keys;

  void fields(Fields& fields) const { fields("keys", keys); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// The keys of a map, in ascending order if they are integers, and its values.
struct MapEntries {
  static constexpr std::string_view name = "MapEntries";
  DType key_dtype;
  DType value_dtype;

  void fields(Fields& fields) const { fields("key_dtype", key_dtype)("value_dtype", value_dtype); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
