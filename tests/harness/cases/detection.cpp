#include "ir/ops/detection.hpp"

#include "harness/cases.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/search.hpp"

namespace offramp::testing {
namespace {

using namespace ir;

void non_zero(TestGraph& g) {
  const ValueId x = g.input({3, g.symbol("n", {700, 0, 32}), 2}, DType::Int32, {-1, 1});
  g.output(g.add(NonZero{}, {x}));
  g.output(g.add(NonZero{}, {g.builder().transpose(x, {2, 0, 1})}));
}

void non_zero_edges(TestGraph& g) {
  g.output(g.add(NonZero{}, {g.input(Tensor::of<float>({5}, {-0.0F, nan, 0, 1e-42F, -infinity}))}));
  g.output(g.add(NonZero{}, {g.input(Tensor::of<float>({5}, {0, 0, 0, 0, 0}))}));
  g.output(g.add(NonZero{}, {g.input(Tensor::of<float>({5}, {0, 0, 0, 0, 2}))}));
  g.output(g.add(NonZero{}, {g.input(Tensor::of<float>({}, {3}))}));
  g.output(g.add(NonZero{}, {g.weight({2, 9}, DType::Bool, {0, 1})}));
}

/// Whole coordinates give overlaps that no rounding moves across the limit, and ties with it.
ValueId whole_numbers(TestGraph& g, const Dims& shape, Range range) {
  return g.add(Cast{DType::Float32}, {g.input(shape, DType::Int32, range)});
}

void suppression(TestGraph& g) {
  const Dim count = g.symbol("boxes", {301, 0, 1, 32});
  const ValueId boxes = whole_numbers(g, {2, count, 4}, {0, 20});
  const ValueId scores = whole_numbers(g, {2, 3, count}, {0, 50});
  g.output(g.add(NonMaxSuppression{},
                 {boxes, scores, g.scalar(40, DType::Int64), g.scalar(0.25), g.scalar(10)}));
}

/// Too many for a table of all pairs.
void suppression_of_many_boxes(TestGraph& g) {
  g.output(g.add(NonMaxSuppression{}, {whole_numbers(g, {1, 12000, 4}, {0, 20}),
                                       whole_numbers(g, {1, 1, 12000}, {0, 100}),
                                       g.scalar(90, DType::Int64), g.scalar(0.25), g.scalar(97)}));
}

void suppression_with_limits_as_inputs(TestGraph& g) {
  g.plant({nan, infinity, -infinity});
  const ValueId boxes = whole_numbers(g, {1, 150, 4}, {1, 12});
  const ValueId scores = g.builder().transpose(g.input({1, 150, 2}), {0, 2, 1});
  for (const std::int64_t most : {INT64_MAX, std::int64_t{3}, std::int64_t{0}}) {
    g.output(g.add(NonMaxSuppression{true},
                   {boxes, scores, g.input(Tensor::of<std::int64_t>({1}, {most})),
                    g.input(Tensor::of<float>({1}, {0.5F}))}));
  }
}

/// More boxes than one launch takes, after a threshold, as PyTorch's detectors have it.
void suppression_after_a_threshold(TestGraph& g) {
  const ValueId scores = g.input({4000}, DType::Float32, {0, 1});
  const ValueId passes = g.builder().binary(BinaryKind::Less, scores, 0.85);
  const ValueId places = g.builder().transpose(g.add(NonZero{}, {passes}), {1, 0});
  const Dim count = g.shape(places)[0];
  const ValueId boxes = g.add(GatherNd{}, {whole_numbers(g, {4000, 4}, {0, 30}), places});
  g.output(g.add(NonMaxSuppression{},
                 {g.builder().reshape(boxes, {1, count, 4}),
                  g.builder().reshape(g.add(GatherNd{}, {scores, places}), {1, 1, count}),
                  g.builder().dim_value(INT64_MAX), g.scalar(0.375)}));
}

void adaptive_roi_align(TestGraph& g) {
  const Dim count = g.symbol("regions", {9, 0});
  const ValueId x = g.builder().transpose(g.input({2, 9, 11, 4}), {0, 3, 1, 2});
  const ValueId samples = g.input({count}, DType::Int64, {0, 1});
  g.output(g.add(RoiPool{RoiMode::AlignAverage, 3, 2, 0.5, 0, true},
                 {x, g.input({count, 4}, DType::Float32, {-4, 26}), samples}));
  // Bins of whole pixels, and far larger than the image.
  const Tensor regions = Tensor::of<float>(
      {4, 4}, {1, 2, 7, 8, 3, 3, 3, 3, -200.3F, -150.3F, 90.1F, 210.2F, 2, 1, 300.7F, 7});
  for (const RoiMode mode : {RoiMode::AlignAverage, RoiMode::AlignMax}) {
    g.output(
        g.add(RoiPool{mode, 3, 2, 1}, {x, g.input(regions), g.input({4}, DType::Int64, {0, 1})}));
  }
}

}  // namespace

Cases detection_cases() {
  return {{"non_zero", non_zero},
          {"non_zero_edges", non_zero_edges},
          {"suppression", suppression},
          {"suppression_with_limits_as_inputs", suppression_with_limits_as_inputs},
          {"suppression_after_a_threshold", suppression_after_a_threshold},
          {"suppression_of_many_boxes", suppression_of_many_boxes},
          {"adaptive_roi_align", adaptive_roi_align}};
}

}  // namespace offramp::testing
