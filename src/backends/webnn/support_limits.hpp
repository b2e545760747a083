#pragma once

#include "backends/webnn/browser.hpp"
#include "ir/graph.hpp"
#include "offramp/dtype.hpp"

namespace offramp::webnn {

/// The type that WebNN computes a value in. Truth values are bytes, and Int64 becomes Int32, which
/// far more of a browser's operators take. Throws an UnsupportedError if there is none.
DType carrier_of(DType dtype);

/// What a context's limits ask about a value.
struct Form {
  /// A carrier.
  DType dtype;
  int rank;
};

/// What `MLContext.opSupportLimits()` reported. The checks throw an UnsupportedError.
class SupportLimits {
 public:
  explicit SupportLimits(Json reported) : reported_(std::move(reported)) {}

  /// `role` is "input", "constant" or "output".
  void check_port(std::string_view role, Form form) const;
  /// `operand` is as the specification names it.
  void check_operand(std::string_view method, std::string_view operand, Form form) const;
  /// For every value of `graph`, with 1 for each open size.
  void check_sizes(const ir::Graph& graph) const;

 private:
  Json reported_;
};

}  // namespace offramp::webnn
