#include "harness/cases.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/detection.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/fourier.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/sampling.hpp"
#include "ir/ops/scatter.hpp"
#include "ir/ops/search.hpp"

namespace offramp::testing {
namespace {

using namespace ir;

void top_with_ties(TestGraph& g) {
  const ValueId x = g.input({2, g.symbol("n", {700, 40}), 3}, DType::Int32, {-50, 50});
  g.output(g.add(ArgTop{1, 33}, {x}));
  g.output(g.add(ArgTop{2, 3, false}, {x}));
}

void full_sort_with_nan(TestGraph& g) {
  g.plant({nan, infinity, -infinity, 0.0, -0.0});
  g.output(g.add(ArgTop{0, 131, false}, {g.input({131})}));
}

void scatter_elements(TestGraph& g) {
  const Dim count = g.symbol("count", {70, 1, 0});
  const ValueIds inputs = {g.input({3, 9, 4}), g.input({2, count, 4}, DType::Int64, {-9, 8}),
                           g.input({2, count, 4})};
  g.output(g.add(ScatterElements{1}, inputs));
  g.output(g.add(ScatterElements{1, BinaryKind::Add}, inputs));
}

void scatter_slices(TestGraph& g) {
  const ValueIds inputs = {g.input({4, 5, 8}, DType::Int32, {-9, 9}),
                           g.input({3, 7, 2}, DType::Int64, {-4, 3}),
                           g.input({3, 7, 8}, DType::Int32, {-3, 3})};
  for (const std::optional<BinaryKind> combine :
       {std::optional<BinaryKind>(), {BinaryKind::Mul}, {BinaryKind::Max}}) {
    g.output(g.add(ScatterNd{combine}, inputs));
  }
}

void grid_sample(TestGraph& g) {
  const ValueId x = g.builder().transpose(g.input({2, 5, 6, 8}), {0, 3, 1, 2});
  const ValueId grid = g.input({2, 4, 7, 2}, DType::Float32, {-1.6, 1.6});
  g.output(g.add(GridSample{ResizeMode::Linear, Outside::Zeros}, {x, grid}));
  g.output(g.add(GridSample{ResizeMode::Cubic, Outside::Reflection, true}, {x, grid}));
  g.output(g.add(GridSample{ResizeMode::Nearest, Outside::Border}, {x, grid}));
  g.output(g.add(GridSample{ResizeMode::Linear, Outside::Reflection},
                 {g.input({1, 2, 3, 4, 5}), g.input({1, 3, 2, 4, 3}, DType::Float32, {-3, 3})}));
}

void roi_align(TestGraph& g) {
  const ValueIds inputs = {g.input({2, 6, 9, 11}), g.input({7, 4}, DType::Float32, {-4, 26}),
                           g.input({7}, DType::Int64, {0, 1})};
  g.output(g.add(RoiPool{RoiMode::AlignAverage, 3, 2, 0.5, 2, true}, inputs));
  g.output(g.add(RoiPool{RoiMode::AlignMax, 2, 2, 0.5, 3}, inputs));
}

void fourier(TestGraph& g) {
  const ValueId x = g.input({3, g.symbol("length", {400, 1, 37 * 6, 2048}), 2});
  g.output(g.add(Fourier{}, {x}));
  g.output(g.add(Fourier{true}, {x}));
}

void long_reductions(TestGraph& g) {
  const ValueId x =
      g.builder().transpose(g.input({1, 96, 90, 16}, DType::Float32, {0, 1}), {0, 3, 1, 2});
  g.output(g.add(Activation{ActivationKind::Relu}, {g.add(Reduce{ReduceKind::Mean, {2, 3}}, {x})}));
  g.output(g.add(Reduce{ReduceKind::Max, {0, 1, 2, 3}}, {x}));
  g.output(g.add(Reduce{ReduceKind::Sum, {1}}, {g.input({2, 70000}, DType::Int32, {-9, 9})}));
}

void long_norms(TestGraph& g) {
  const ValueId x = g.input({2, 70000}, DType::Float32, {100, 103});
  g.output(g.add(Norm{1, 1e-5}, {x, g.weight({70000}), g.weight({70000})}));
  g.output(g.add(Norm{1, 1e-5, false}, {x}));
}

void large_group_norms(TestGraph& g) {
  const ValueId x =
      g.builder().transpose(g.input({2, 48, 60, 24}, DType::Float32, {5, 7}), {0, 3, 1, 2});
  const ValueId y = g.add(GroupNorm{4, 1e-5}, {x, g.weight({24}), g.weight({24})});
  g.output(g.add(Activation{ActivationKind::Silu}, {y}));
  // As PyTorch exports it.
  const ValueId planes = g.input({1, 12, 113, 101});
  const ValueId groups = g.builder().reshape(planes, {1, 3, 4 * 113 * 101});
  const ValueId normed = g.add(GroupNorm{3, 1e-5}, {groups, g.weight({3}), g.weight({3})});
  g.output(g.builder().reshape(normed, g.shape(planes)));
}

}  // namespace

Cases irregular_cases() {
  return {{"top_with_ties", top_with_ties},
          {"full_sort_with_nan", full_sort_with_nan},
          {"scatter_elements", scatter_elements},
          {"scatter_slices", scatter_slices},
          {"grid_sample", grid_sample},
          {"roi_align", roi_align},
          {"fourier", fourier}};
}

Cases long_row_cases() {
  return {{"long_reductions", long_reductions},
          {"long_norms", long_norms},
          {"large_group_norms", large_group_norms}};
}

}  // namespace offramp::testing
