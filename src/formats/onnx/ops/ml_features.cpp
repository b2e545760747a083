// The ai.onnx.ml ops that prepare features.

#include <cmath>

#include "formats/onnx/ops/table.hpp"
#include "ir/ops/lookup.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/scatter.hpp"
#include "tensor/dtype.hpp"

namespace offramp::onnx {
namespace {

Wire as_rows(Wire x) {
  return x.rank() == 1 ? x.unsqueeze(0) : x;
}

Outputs array_feature_extractor(Node& node) {
  return as_rows(node.input(0)).gather(-1, node.input(1).flatten());
}

Outputs binarizer(Node& node) {
  const Wire x = node.input(0);
  const Wire wide = x.cast(is_float(x.dtype()) ? x.dtype() : DType::Float64);
  return (wide.scalar(node.real("threshold", 0)) < wide).cast(x.dtype());
}

Outputs scaler(Node& node) {
  const Wire x = node.input(0).widened();
  const auto parameter = [&](Name name, double fallback) {
    return node.has(name) ? node.wire(node.list(name)).cast(x.dtype()) : x.scalar(fallback);
  };
  return ((x - parameter("offset", 0)) * parameter("scale", 1)).cast(DType::Float32);
}

Outputs normalizer(Node& node) {
  const Wire x = node.input(0).cast(DType::Float32);
  const Wire norm =
      node.choice<Wire>("norm", {{"MAX", x.apply(ir::Reduce{ir::ReduceKind::Max, {x.axis(-1)}})},
                                 {"L1", sum(x.apply(UnaryKind::Abs), {-1})},
                                 {"L2", sum(x * x, {-1}).apply(UnaryKind::Sqrt)}});
  return where(equal(norm, x.scalar(0)), x, x / norm);
}

Outputs imputer(Node& node) {
  const Wire x = node.input(0);
  const bool real = is_float(x.dtype());
  const double replaced = node.real("replaced_value_float", 0);
  // The input's type decides which pair of attributes counts.
  node.ignore({"replaced_value_int64", "imputed_value_floats", "imputed_value_int64s"});
  const Wire marker =
      real ? x.scalar(replaced) : x.scalar_of(node.integer("replaced_value_int64", 0));
  const Wire missing = real && std::isnan(replaced) ? x.apply(UnaryKind::IsNan) : equal(x, marker);
  const Wire fill = node.wire(node.list(real ? "imputed_value_floats" : "imputed_value_int64s"));
  return where(missing, fill.cast(x.dtype()), x);
}

Outputs feature_vectorizer(Node& node) {
  const Ints widths = node.integers("inputdimensions");
  require_count(widths.size(), node.input_count(), "input dimensions");
  Wires parts;
  for (int i = 0; i < node.input_count(); ++i) {
    const Wire rows = as_rows(node.input(i)).cast(DType::Float32);
    const Wire x = rows.reshape({rows.size(0), product(rows.sizes_from(1))});
    const ir::Pad pad{ir::PadMode::Constant, {0, 0}, {0, max(widths[i] - x.size(1), 0)}};
    parts.push_back(x.apply(pad).narrow(1, 0, widths[i]));
  }
  return concat(parts, 1);
}

Outputs one_hot_encoder(Node& node) {
  const Tensor categories = node.list(node.has("cats_strings") ? "cats_strings" : "cats_int64s");
  Wire found = node.input(0).cast(categories.dtype()).apply(ir::Find(categories));
  const Wire numbers = found.iota(categories.size());
  if (!node.flag("zeros", true)) {
    // An unknown category is out of range here, which is the error that is asked for.
    found = numbers.gather(0, found);
  }
  return equal(found.unsqueeze(-1), numbers).cast(DType::Float32);
}

/// What a mapping gives for keys that it lacks.
Tensor default_for(const Node& node, DType dtype) {
  // Writers give defaults of several types, of which only one can count.
  node.ignore({"default_string", "default_float", "default_int64"});
  if (node.has("default_tensor")) {
    return node.tensor("default_tensor");
  }
  if (dtype == DType::String) {
    return Tensor::of({1}, std::vector{std::string(node.text("default_string", "_Unused"))});
  }
  return is_float(dtype) ? Tensor::of({1}, Reals{node.real("default_float", -0.0)})
                         : Tensor::of({1}, Ints{node.integer("default_int64", -1)});
}

Wire map_elements(Node& node, const Tensor& keys, const Tensor& values) {
  require_count(values.size(), keys.size(), "values, one for each key");
  const Wire fallback = node.wire(default_for(node, values.dtype())).cast(values.dtype());
  return concat({node.wire(values).flatten(), fallback.reshape({1})}, 0)
      .gather(0, node.input(0).cast(keys.dtype()).apply(ir::Find(keys)));
}

Wire map_either_way(Node& node, const Tensor& strings, const Tensor& numbers) {
  return node.input(0).dtype() == DType::String ? map_elements(node, strings, numbers)
                                                : map_elements(node, numbers, strings);
}

Outputs category_mapper(Node& node) {
  return map_either_way(node, node.list("cats_strings"), node.list("cats_int64s"));
}

Tensor typed_list(const Node& node, Name prefix) {
  for (const Name suffix : {"strings", "int64s", "floats"}) {
    if (const std::string name = fmt::format("{}_{}", prefix, suffix); node.has(name)) {
      return node.list(name);
    }
  }
  return node.tensor(fmt::format("{}_tensor", prefix));
}

Outputs label_encoder(Node& node) {
  if (!node.has("classes_strings")) {
    return map_elements(node, typed_list(node, "keys"), typed_list(node, "values"));
  }
  const Tensor classes = node.list("classes_strings");
  const Tensor numbers = Tensor::of({classes.size()}, row_major(static_cast<int>(classes.size())));
  return map_either_way(node, classes, cast(numbers, DType::Int64));
}

/// A row of `width` copies of `fill`, with `values` at `places`; place `width` discards a value.
Wire dense_row(Wire fill, const Dim& width, Wire places, Wire values) {
  return fill.broadcast({width + 1})
      .apply(ir::ScatterElements{0}, {places, values})
      .narrow(0, 0, width)
      .unsqueeze(0);
}

Outputs dict_vectorizer(Node& node) {
  const Tensor vocabulary =
      node.list(node.has("string_vocabulary") ? "string_vocabulary" : "int64_vocabulary");
  const Wire map = node.any_input(0);
  const DType dtype = map.type().dtype == DType::Undefined ? DType::Float32 : map.type().dtype;
  const Wires entries = map.apply_multi(ir::MapEntries{vocabulary.dtype(), dtype});
  return dense_row(node.wire(Tensor(dtype, {})), vocabulary.size(),
                   entries[0].apply(ir::Find(vocabulary)), entries[1]);
}

Outputs cast_map(Node& node) {
  using enum DType;
  const auto to = node.choice<DType>(
      "cast_to", {{"TO_FLOAT", Float32}, {"TO_STRING", String}, {"TO_INT64", Int64}});
  const Wires entries = node.any_input(0).apply_multi(ir::MapEntries{Int64, to});
  const Dim width = node.integer("max_map", 1);
  if (node.choice<bool>("map_form", {{"DENSE", true}, {"SPARSE", false}})) {
    return entries[1].unsqueeze(0);
  }
  return dense_row(node.wire(node.scalar(0, to)), width,
                   entries[0].apply(BinaryKind::Min, entries[0].scalar_of(width)), entries[1]);
}

Outputs zip_map(Node& node) {
  const Name keys = node.has("classlabels_strings") ? "classlabels_strings" : "classlabels_int64s";
  return as_rows(node.input(0)).apply(ir::ZipMap{node.list(keys)});
}

constexpr OpEntry ml_features_table[] = {
    {"ArrayFeatureExtractor", array_feature_extractor, ml_domain},
    {"Binarizer", binarizer, ml_domain},
    {"CastMap", cast_map, ml_domain},
    {"CategoryMapper", category_mapper, ml_domain},
    {"DictVectorizer", dict_vectorizer, ml_domain},
    {"FeatureVectorizer", feature_vectorizer, ml_domain},
    {"Imputer", imputer, ml_domain},
    {"LabelEncoder", label_encoder, ml_domain},
    {"Normalizer", normalizer, ml_domain},
    {"OneHotEncoder", one_hot_encoder, ml_domain},
    {"Scaler", scaler, ml_domain},
    {"ZipMap", zip_map, ml_domain},
};

}  // namespace

const OpTable ml_feature_ops = ml_features_table;

}  // namespace offramp::onnx
