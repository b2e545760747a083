#pragma once

#include <string>
#include <vector>

#include "toolkits/gpu/loop_ir/kernel.hpp"
#include "toolkits/gpu/loop_ir/schedule.hpp"

namespace offramp::gpu {

/// How one C-like language spells what they do not all share. Arguments and results are source
/// text. The printer itself writes declarations, loops, branches and index arithmetic.
class Dialect {
 public:
  using Text = const std::string&;

  virtual ~Dialect() = default;

  /// Equal only for dialects that print alike: those of different classes must differ.
  virtual int variant() const = 0;
  /// What the reductions printed so far need to be declared, each like "float sums[64]".
  virtual std::vector<std::string> shared_arrays() const { return {}; }

  /// `dtype` is an arithmetic type or `index_type`.
  virtual std::string type(DType dtype) const = 0;
  /// An integer saturates to its type.
  virtual std::string constant(double value, DType dtype) const = 0;
  virtual std::string unary(ir::UnaryKind kind, DType dtype, Text x) const = 0;
  virtual std::string binary(ir::BinaryKind kind, DType dtype, Text a, Text b) const = 0;
  /// Rounds to `to`, and gives the result in its arithmetic type.
  virtual std::string cast(DType from, DType to, Text x) const = 0;
  virtual std::string from_bits(Text word) const = 0;
  /// The upper half of an unsigned 32-bit product.
  virtual std::string multiply_high(Text a, Text b) const = 0;

  virtual std::string vector_type(DType stored, int width) const = 0;
  /// A vector; of zeros where `only_if`, which may be empty, is false.
  virtual std::string load(DType stored, int width, Text buffer, Text offset,
                           Text only_if) const = 0;
  /// One element of a vector, in its arithmetic type.
  virtual std::string element(DType stored, Text vector, int position) const = 0;
  virtual std::string store(DType stored, Text buffer, Text offset,
                            const std::vector<std::string>& values) const = 0;

  /// A statement that leaves in every member's `array`, of `count` elements, the reduction over the
  /// group's arrays.
  virtual std::string reduce_group(ir::ReduceKind kind, DType dtype, Text array, int count,
                                   const Schedule& schedule) const = 0;
  /// A statement after which each thread of a workgroup sees what the others have stored.
  virtual std::string team_barrier() const = 0;
  /// A statement that tells the host of bad data.
  virtual std::string raise(Fault fault, Text found, Text limit) const = 0;
};

std::string lower_case(std::string_view name);
/// The two's complement bits of `value`, saturated to an integer type.
std::uint64_t saturated_bits(double value, DType dtype);

}  // namespace offramp::gpu
