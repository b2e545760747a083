#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "ir/evaluation.hpp"
#include "ir/inference.hpp"
#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

// What the definitions of ops share. Only their source files include this.

namespace offramp::ir {

// Checks for `infer`. `subject` names the operand: "the weights".
void require_dtype(const Type& type, DType expected, std::string_view subject);
void require_float(const Type& type, std::string_view subject);
/// A float or an integer.
void require_number(const Type& type, std::string_view subject);
/// Int32 or Int64.
void require_indices(const Type& type, std::string_view subject);
void require_rank(const Type& type, int rank, std::string_view subject);
void require_min_rank(const Type& type, int rank, std::string_view subject);
void require_axis(const Type& type, int axis);
/// For an attribute that lists something for each axis.
void require_count(std::size_t found, std::size_t expected, std::string_view subject);
void require_shape(Inference& inference, const Type& type, const Dims& shape,
                   std::string_view subject);

/// As a double, for `flops`.
double count_elements(std::span<const Dim> dims);

/// The type to take sums and statistics of `dtype` in.
inline DType accumulator_for(DType dtype) {
  return dtype == DType::Float64 ? dtype : DType::Float32;
}

/// Input `i` with whatever strides it has, which saves a copy where the evaluator converts it
/// anyway.
inline const Tensor& strided_input(const Evaluation& evaluation, int i) {
  return evaluation.any_input(i).tensor();
}

inline std::vector<double> doubles_of(const Evaluation& evaluation, int input) {
  return to_doubles(strided_input(evaluation, input));
}

inline std::vector<std::int64_t> ints_of(const Evaluation& evaluation, int input) {
  return to_ints(strided_input(evaluation, input));
}

/// The number of elements in the axes [first, last) of `shape`.
std::int64_t size_between(const Shape& shape, int first, int last);
inline std::int64_t size_from(const Shape& shape, int first) {
  return size_between(shape, first, static_cast<int>(shape.size()));
}

/// Moves `axes` behind all others, so that what is reduced together forms a row.
AxisOrder axes_last(int rank, const std::vector<int>& axes);
/// Undoes a transposition by `order`, into a contiguous tensor.
Tensor restore_axes(const Tensor& tensor, const AxisOrder& order);

/// Counts a negative index from the end. Throws an InputError if it is out of range.
std::int64_t resolve_index(std::int64_t index, std::int64_t size);

/// Copies runs of elements of any dtype into a contiguous tensor. Positions are row-major.
class RunCopier {
 public:
  RunCopier(const Tensor& from, const Tensor& to);
  void copy(std::int64_t from, std::int64_t to, std::int64_t count = 1) const;

 private:
  Tensor source_;
  const std::byte* from_;
  std::byte* to_;
  int bits_;
};

/// Fills `to` with the runs of `length` elements of `from` that begin at `starts`.
void take_runs(const Tensor& from, std::span<const std::int64_t> starts, std::int64_t length,
               const Tensor& to);

}  // namespace offramp::ir
