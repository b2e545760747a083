#include "ir/ops/sequence.hpp"

#include "ir/ops/concat.hpp"
#include "ir/ops/support.hpp"
#include "tensor/sequence.hpp"

namespace offramp::ir {
namespace {

using Kind = Value::Kind;

/// A sequence may outlive the symbols of its elements' sizes, so it keeps only the constants.
Type sequence_of(Type element) {
  if (element.kind != Kind::Tensor) {
    element = Type::unranked(DType::Undefined);
  }
  for (Dim& size : element.shape) {
    size = size.is_constant() ? size : Dim::unknown();
  }
  return {element.dtype, element.shape, element.ranked, Kind::Sequence};
}

Type element_of(const Inference& inference) {
  const Type& sequence = inference.any_input(0);
  if (sequence.kind != Kind::Sequence && sequence.kind != Kind::None) {
    fail<ModelError>("expected a sequence, found {}", sequence);
  }
  return {sequence.dtype, sequence.shape, sequence.ranked,
          sequence.dtype == DType::Undefined ? Kind::None : Kind::Tensor};
}

/// Input `i` as an index into `size` elements, or just past them if `may_be_end`.
std::int64_t position_in(const Evaluation& evaluation, int i, std::int64_t size, bool may_be_end) {
  const std::vector<std::int64_t> given =
      evaluation.has_input(i) ? ints_of(evaluation, i) : std::vector{may_be_end ? size : -1};
  if (given.size() != 1) {
    fail<InputError>("expected one position, found {}", given.size());
  }
  return may_be_end && given[0] == size ? size : resolve_index(given[0], size);
}

/// ONNX has no op that nests sequences, and a chain of such ops would nest them without limit.
const Value& new_element(const Evaluation& evaluation, int i) {
  if (evaluation.any_input(i).kind() == Kind::Sequence) {
    fail<InputError>("input {}: expected a tensor as the element, found a sequence", i);
  }
  return evaluation.any_input(i);
}

int position_of_axis(std::int64_t axis, int rank) {
  return static_cast<int>(resolve_index(axis, rank));
}

}  // namespace

Types MakeSequence::infer(Inference& inference) const {
  Type element = inference.input_count() == 0 ? Type::unranked(dtype) : inference.any_input(0);
  for (int i = 1; i < inference.input_count(); ++i) {
    element = common_type(element, inference.any_input(i));
  }
  return {sequence_of(element)};
}

void MakeSequence::evaluate(Evaluation& evaluation) const {
  std::vector<Value> elements;
  elements.reserve(evaluation.input_count());
  for (int i = 0; i < evaluation.input_count(); ++i) {
    elements.push_back(new_element(evaluation, i));
  }
  evaluation.set_output(0, Value::sequence(std::move(elements)));
}

Types SequenceAt::infer(Inference& inference) const {
  return {element_of(inference)};
}

void SequenceAt::evaluate(Evaluation& evaluation) const {
  const Sequence& sequence = Sequence::of(evaluation.any_input(0));
  evaluation.set_output(0, sequence.at(position_in(evaluation, 1, sequence.size(), false)));
}

Types SequenceInsert::infer(Inference& inference) const {
  return {sequence_of(common_type(element_of(inference), inference.any_input(1)))};
}

void SequenceInsert::evaluate(Evaluation& evaluation) const {
  const Sequence& sequence = Sequence::of(evaluation.any_input(0));
  const std::int64_t position = position_in(evaluation, 2, sequence.size(), true);
  evaluation.set_output(0, sequence.inserted(position, new_element(evaluation, 1)));
}

Types SequenceErase::infer(Inference& inference) const {
  return {sequence_of(element_of(inference))};
}

void SequenceErase::evaluate(Evaluation& evaluation) const {
  const Sequence& sequence = Sequence::of(evaluation.any_input(0));
  evaluation.set_output(0, sequence.erased(position_in(evaluation, 1, sequence.size(), false)));
}

Types SequenceLength::infer(Inference& inference) const {
  element_of(inference);
  return {{DType::Int64}};
}

void SequenceLength::evaluate(Evaluation& evaluation) const {
  evaluation.allocate_output().data<std::int64_t>()[0] =
      Sequence::of(evaluation.any_input(0)).size();
}

Types SplitToSequence::infer(Inference& inference) const {
  Type part = inference.input(0);
  require_axis(part, axis);
  require_dtype(inference.input(1), DType::Int64, "the lengths");
  part.shape[axis] = Dim::unknown();
  if (squeeze) {
    part.shape.erase(part.shape.begin() + axis);
  }
  return {sequence_of(part)};
}

void SplitToSequence::evaluate(Evaluation& evaluation) const {
  const Tensor& x = strided_input(evaluation, 0);
  Shape squeezed = x.shape();
  squeezed.erase(squeezed.begin() + axis);
  std::vector<Value> parts;
  std::int64_t left = x.shape()[axis];
  const std::vector<std::int64_t> lengths = ints_of(evaluation, 1);
  for (const std::int64_t length : lengths) {
    if (length < 0 || length > left) {
      break;
    }
    const Tensor part = narrowed_view(x, axis, x.shape()[axis] - left, length).clone();
    parts.emplace_back(squeeze ? part.reshaped(squeezed) : part);
    left -= length;
  }
  if (left != 0 || parts.size() != lengths.size()) {
    fail<InputError>("the lengths {} do not make up an axis of size {}", bracketed(lengths),
                     x.shape()[axis]);
  }
  evaluation.set_output(0, Value::sequence(std::move(parts)));
}

Types JoinSequence::infer(Inference& inference) const {
  const Type element = element_of(inference);
  if (!element.ranked) {
    return {Type::unranked(element.dtype)};
  }
  return {{element.dtype, Dims(element.rank() + (stack ? 1 : 0), Dim::unknown())}};
}

void JoinSequence::evaluate(Evaluation& evaluation) const {
  std::vector<Value> parts = evaluation.any_input(0).elements();
  if (parts.empty()) {
    fail<InputError>("an empty sequence cannot be joined");
  }
  for (Value& part : parts) {
    if (Shape shape = part.tensor().shape(); stack) {
      shape.insert(shape.begin() + position_of_axis(axis, part.tensor().rank() + 1), 1);
      part = part.tensor().reshaped(shape);
    }
  }
  const auto is_empty = [&](const Value& part) {
    const Shape& shape = part.tensor().shape();
    return shape == Shape{0} || shape[position_of_axis(axis, part.tensor().rank())] == 0;
  };
  if (!std::ranges::all_of(parts, is_empty)) {
    std::erase_if(parts, is_empty);
  }
  const Concat concat{position_of_axis(axis, parts.front().tensor().rank())};
  evaluation.set_output(0, ir::evaluate(concat, std::move(parts)).front());
}

void Nothing::fields(Fields& fields) const {
  fields("type", to_string(type));
}

Types Nothing::infer(Inference& /*inference*/) const {
  return {{type.dtype, {}, false, type.kind, true}};
}

Types HasValue::infer(Inference& /*inference*/) const {
  return {{DType::Bool}};
}

void HasValue::evaluate(Evaluation& evaluation) const {
  evaluation.allocate_output().data<bool>()[0] = evaluation.has_input(0);
}

Types Unwrap::infer(Inference& inference) const {
  const Type& optional = inference.any_input(0);
  return {{optional.dtype, {}, false, optional.kind}};
}

void Unwrap::evaluate(Evaluation& evaluation) const {
  if (!evaluation.has_input(0)) {
    fail<InputError>("the optional is empty");
  }
  evaluation.set_output(0, evaluation.any_input(0));
}

}  // namespace offramp::ir
