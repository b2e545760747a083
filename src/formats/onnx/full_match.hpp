#pragma once

#include <functional>
#include <string>

#include "ir/op.hpp"

namespace offramp::onnx {

/// Whether each whole string matches a regular expression. It holds the matcher as a function, so
/// that those who only write the op need no library of regular expressions.
struct FullMatch {
  static constexpr std::string_view name = "RegexFullMatch";
  std::string pattern;
  std::function<bool(const std::string&)> matches;

  void fields(ir::Fields& fields) const { fields("pattern", pattern); }
  ir::Types infer(ir::Inference& inference) const;
  void evaluate(ir::Evaluation& evaluation) const;
};

}  // namespace offramp::onnx
