#pragma once

#include "ir/op.hpp"

namespace offramp::ir {

/// The discrete Fourier transform of [..., length, 2], whose last axis holds the real and imaginary
/// parts. The inverse divides by the length.
struct Fourier {
  static constexpr std::string_view name = "Fourier";
  bool inverse = false;

  void fields(Fields& fields) const { fields("inverse", inverse); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
