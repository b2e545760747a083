#include "ir/ops/lookup.hpp"

#include <algorithm>

#include "ir/ops/gather.hpp"
#include "ir/ops/search.hpp"
#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

/// Text that is equal exactly for equal elements of one dtype.
Tensor spelled(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) {
    return cast(tensor, DType::String);
  }
  std::vector<double> values = to_doubles(tensor);
  std::ranges::replace(values, -0.0, 0.0);
  return from_doubles(DType::String, tensor.shape(), values);
}

void count_row(const CountNgrams& op, std::span<const std::int64_t> tokens, float* counts) {
  const std::int64_t size = std::ssize(tokens);
  std::vector<std::int64_t> ngram;
  for (std::int64_t skip = 0; skip <= std::min(op.max_skip, size); ++skip) {
    for (std::int64_t start = 0; start < size; ++start) {
      ngram.clear();
      for (std::int64_t i = start; i < size && std::ssize(ngram) < op.longest; i += skip + 1) {
        ngram.push_back(tokens[i]);
        // A single token has nothing to skip over, so it counts once.
        if (const auto found = op.columns.find(ngram);
            found != op.columns.end() && (skip == 0 || i > start)) {
          ++counts[found->second];
        }
      }
    }
  }
}

}  // namespace

Find::Find(Tensor vocabulary) : keys(std::move(vocabulary)) {
  const Tensor texts = spelled(keys);
  std::int64_t position = 0;
  for (const std::string& text : texts.data<std::string>()) {
    positions.emplace(text, position++);
  }
}

Types Find::infer(Inference& inference) const {
  require_dtype(inference.input(0), keys.dtype(), "the input, like the keys,");
  return {{DType::Int64, inference.input(0).shape}};
}

void Find::evaluate(Evaluation& evaluation) const {
  const Tensor texts = spelled(strided_input(evaluation, 0));
  auto result = evaluation.allocate_output().data<std::int64_t>().begin();
  for (const std::string& text : texts.data<std::string>()) {
    const auto found = positions.find(text);
    *result++ = found == positions.end() ? keys.size() : found->second;
  }
}

void CountNgrams::fields(Fields& fields) const {
  std::vector<std::int64_t> listed;
  for (const auto& [ngram, column] : columns) {
    listed.insert(listed.end(), {column, std::ssize(ngram)});
    listed.insert(listed.end(), ngram.begin(), ngram.end());
  }
  fields("columns", Tensor::of({std::ssize(listed)}, listed));
  fields("width", width)("longest", longest)("max_skip", max_skip);
}

Types CountNgrams::infer(Inference& inference) const {
  const Type& tokens = inference.input(0);
  require_rank(tokens, 2, "the tokens");
  for (const auto& [ngram, column] : columns) {
    if (column < 0 || column >= width) {
      fail<ModelError>("column {} is out of range for a width of {}", column, width);
    }
  }
  return {{DType::Float32, {tokens.shape[0], width}}};
}

void CountNgrams::evaluate(Evaluation& evaluation) const {
  const std::vector<std::int64_t> tokens = ints_of(evaluation, 0);
  const std::int64_t length = strided_input(evaluation, 0).shape()[1];
  float* counts = evaluation.allocate_output().data<float>().data();
  for (std::size_t start = 0; start < tokens.size(); start += length, counts += width) {
    count_row(*this, std::span(tokens).subspan(start, length), counts);
  }
}

Types ZipMap::infer(Inference& inference) const {
  const Type& rows = inference.input(0);
  require_rank(rows, 2, "the input");
  inference.require_at_least(keys.size(), 1, "the number of keys");
  inference.require_equal(rows.shape[1], keys.size(), "the number of columns");
  return {{DType::Undefined, {}, false, Value::Kind::Sequence}};
}

void ZipMap::evaluate(Evaluation& evaluation) const {
  const Tensor rows = strided_input(evaluation, 0).clone();
  std::vector<Value> maps;
  maps.reserve(rows.shape()[0]);
  for (std::int64_t row = 0; row < rows.shape()[0]; ++row) {
    maps.push_back(Value::map(keys, narrowed_view(rows, 0, row, 1).reshaped({keys.size()})));
  }
  evaluation.set_output(0, Value::sequence(std::move(maps)));
}

Types MapEntries::infer(Inference& /*inference*/) const {
  return {{key_dtype, {Dim::unknown()}}, {value_dtype, {Dim::unknown()}}};
}

void MapEntries::evaluate(Evaluation& evaluation) const {
  const Value& map = evaluation.any_input(0);
  std::vector<Tensor> entries = {cast(map.keys(), key_dtype), cast(map.values(), value_dtype)};
  if (is_integer(key_dtype)) {
    const Value order = ir::evaluate(ArgTop{0, entries[0].size(), false}, {entries[0]}).front();
    for (Tensor& part : entries) {
      part = ir::evaluate(Gather{0}, {part, order}).front().tensor();
    }
  }
  evaluation.set_output(0, entries[0]);
  evaluation.set_output(1, entries[1]);
}

}  // namespace offramp::ir
