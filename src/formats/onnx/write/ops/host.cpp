// The rarer ops: searching, detection, signals, noise and text.

#include "formats/onnx/full_match.hpp"
#include "formats/onnx/write/node_writer.hpp"
#include "formats/onnx/write/public_attributes.hpp"
#include "ir/ops/custom.hpp"
#include "ir/ops/detection.hpp"
#include "ir/ops/determinant.hpp"
#include "ir/ops/fourier.hpp"
#include "ir/ops/random.hpp"
#include "ir/ops/search.hpp"
#include "ir/ops/text.hpp"

namespace offramp::onnx {
namespace {

Results non_zero(const NodeWriter& w, const ir::NonZero& /*op*/) {
  constexpr TypeSet usual = {DType::Bool, DType::Float32, DType::Int32, DType::Int64};
  return w.out.add("NonZero", {w.input(0, usual.has(w.dtype()) ? w.dtype() : DType::Bool)});
}

Results arg_top(const NodeWriter& w, const ir::ArgTop& op) {
  const DType carrier = (signed_numbers | TypeSet{DType::UInt64}).carrier_for(w.dtype());
  return w.out.add_multi(
      "TopK", {w.input(0, carrier), w.out.sizes({op.count})},
      {integer_attribute("axis", op.axis), integer_attribute("largest", op.largest ? 1 : 0)}, 2)[1];
}

Results unique_rows(const NodeWriter& w, const ir::UniqueRows& op) {
  const Names all = w.out.add_multi(
      "Unique", {w.input(0, movable.carrier_for(w.dtype()))},
      {integer_attribute("axis", 0), integer_attribute("sorted", op.sorted ? 1 : 0)}, 4);
  return Names(all.begin() + 1, all.end());
}

Results non_max_suppression(const NodeWriter& w, const ir::NonMaxSuppression& op) {
  using enum DType;
  return w.out.add("NonMaxSuppression",
                   {w.input(0, Float32), w.input(1, Float32), w.input(2, Int64),
                    w.input(3, Float32), w.input(4, Float32)},
                   {integer_attribute("center_point_box", op.centered ? 1 : 0)});
}

Name max_roi_pool(const NodeWriter& w, const ir::RoiPool& op, DType carrier) {
  const Name samples = w.reshape(w.input(2, carrier), w.shape(2), {w.shape(2)[0], 1});
  const Name regions =
      w.out.add("Concat", {samples, w.input(1, carrier)}, {integer_attribute("axis", 1)});
  return w.out.add("MaxRoiPool", {w.input(0, carrier), regions},
                   {integers_attribute("pooled_shape", {op.height, op.width}),
                    real_attribute("spatial_scale", op.scale)});
}

Name roi_align(const NodeWriter& w, const ir::RoiPool& op, DType carrier) {
  Attributes attributes = {
      text_attribute("mode", op.mode == ir::RoiMode::AlignMax ? "max" : "avg"),
      integer_attribute("output_height", op.height), integer_attribute("output_width", op.width),
      integer_attribute("sampling_ratio", op.sampling), real_attribute("spatial_scale", op.scale)};
  if (op.half_pixel || w.opset() >= 16) {
    w.require_opset(16);
    attributes.push_back(text_attribute("coordinate_transformation_mode",
                                        op.half_pixel ? "half_pixel" : "output_half_pixel"));
  }
  return w.out.add("RoiAlign", {w.input(0, carrier), w.input(1, carrier), w.input(2, DType::Int64)},
                   std::move(attributes));
}

Results roi_pool(const NodeWriter& w, const ir::RoiPool& op) {
  return w.carried(floats, [&](DType carrier) {
    return (op.mode == ir::RoiMode::PoolMax ? max_roi_pool : roi_align)(w, op, carrier);
  });
}

Results determinant(const NodeWriter& w, const ir::Det& /*op*/) {
  return w.apply("Det", floats);
}

/// For [batch, length, 2], every opset's default axis is the right one.
Results fourier(const NodeWriter& w, const ir::Fourier& op) {
  w.require_opset(17);
  const Dims shape = w.shape();
  const Dims rows = {product(std::span(shape).first(shape.size() - 2)), shape[shape.size() - 2], 2};
  return w.carried({DType::Float32, DType::Float64}, [&](DType carrier) {
    const Name spectrum = w.out.add("DFT", {w.reshape(w.input(0, carrier), shape, rows)},
                                    {integer_attribute("inverse", op.inverse ? 1 : 0)});
    return w.reshape(spectrum, rows, shape);
  });
}

Results noise(const NodeWriter& w, const ir::Random& op) {
  Attributes attributes;
  if (op.seed) {
    attributes.push_back(real_attribute("seed", *op.seed));
  }
  return w.out.add(op.normal ? "RandomNormalLike" : "RandomUniformLike",
                   {w.filled(op.shape, 0, DType::Float64)}, std::move(attributes));
}

Results string_concat(const NodeWriter& w, const ir::StringConcat& /*op*/) {
  w.require_opset(20);
  return w.out.add("StringConcat", w.inputs());
}

Results string_split(const NodeWriter& w, const ir::StringSplit& op) {
  w.require_opset(20);
  Attributes attributes = {text_attribute("delimiter", w.keep(op.delimiter))};
  if (op.max_splits >= 0) {
    attributes.push_back(integer_attribute("maxsplit", op.max_splits));
  }
  return w.out.add_multi("StringSplit", w.inputs(), std::move(attributes), 2);
}

Results full_match(const NodeWriter& w, const FullMatch& op) {
  w.require_opset(20);
  return w.out.add_multi("RegexFullMatch", w.inputs(),
                         {text_attribute("pattern", w.keep(op.pattern))}, 1);
}

Results change_case(const NodeWriter& w, const ir::ChangeCase& op) {
  const Dims flat = {product(w.shape())};
  const Name changed =
      w.out.add("StringNormalizer", {w.reshape(w.input(0), w.shape(), flat)},
                {text_attribute("case_change_action", op.upper ? "UPPER" : "LOWER"),
                 integer_attribute("is_case_sensitive", 1)});
  return w.reshape(changed, flat, w.shape());
}

Results custom(const NodeWriter& w, const ir::Custom& op) {
  ModelFile& model = w.out.session().model;
  const ModelFile* origin = w.out.session().options.origin;
  const auto [domain, op_type] = split_op_name(w.keep(op.definition->name));
  const bool has_version = origin != nullptr && origin->opsets.contains(domain);
  model.opsets.emplace(domain, has_version ? origin->opsets.at(domain) : 1);
  return w.out.add_multi(op_type, w.inputs(), from_public(model, op.attributes),
                         w.node.outputs.size(), domain);
}

constexpr OpWriter host_table[] = {
    writer_for<ir::ArgTop, arg_top>(),
    writer_for<ir::ChangeCase, change_case>(),
    writer_for<ir::Custom, custom>(),
    writer_for<ir::Det, determinant>(),
    writer_for<ir::Fourier, fourier>(),
    writer_for<ir::NonMaxSuppression, non_max_suppression>(),
    writer_for<ir::NonZero, non_zero>(),
    writer_for<ir::Random, noise>(),
    writer_for<ir::RoiPool, roi_pool>(),
    writer_for<ir::StringConcat, string_concat>(),
    writer_for<ir::StringSplit, string_split>(),
    writer_for<ir::UniqueRows, unique_rows>(),
    writer_for<FullMatch, full_match>(),
};

}  // namespace

const OpWriters host_writers = host_table;

}  // namespace offramp::onnx
