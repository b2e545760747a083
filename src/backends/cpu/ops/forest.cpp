#include "backends/cpu/ops/flat_forest.hpp"
#include "backends/cpu/ops/lowering.hpp"
#include "backends/cpu/ops/ordered_bits.hpp"

namespace offramp::cpu {
namespace {

/// The rows that pass through a tree while it is in cache.
constexpr Index most_forest_rows = 256;

void plan_forest(Planner& planner, const ir::Node& node, const FlatForest& forest, double divisor) {
  const Processor& target = planner.target();
  const Index rows = planner.shape(node.output())[0];
  const Index width = std::max<Index>(std::ssize(forest.features), 1);
  const Index block = std::clamp<Index>(target.level2_floats() / 4 / width, 1, most_forest_rows);
  const Matrix in = planner.matrix_input(node.inputs[0], {0, 1});
  const Location out = planner.layout().output(node.output(), {0, 1}).location;
  const Workspace room = planner.workspace(block * width * sizeof(std::uint32_t));
  planner.add("forest", [=, &forest](const Frame& frame) {
    frame.for_ranges(rows, 32 * std::ssize(forest.roots), [&](Index begin, Index end, int thread) {
      auto* keys = frame.at<std::uint32_t>(room, thread);
      for (Index first = begin; first < end; first += block) {
        const Index count = std::min(block, end - first);
        for (Index i = 0; i < count; ++i) {
          const float* row = frame.at(in.location) + (first + i) * in.stride;
          keys[i * width] = 0;
          std::ranges::transform(forest.features, keys + i * width,
                                 [&](Index feature) { return ordered_bits(row[feature]); });
        }
        const std::span scores(frame.at<double>(out) + first * forest.targets,
                               count * forest.targets);
        std::ranges::fill(scores, 0);
        forest.vote(keys, count, scores.data());
        for (double& score : scores) {
          score /= divisor;
        }
      }
    });
  });
}

}  // namespace

PlanFunction lower_forest(Lowering& lowering) {
  const ir::Forest& forest = *lowering.op().as<ir::Forest>();
  lowering.require_float32();
  const bool averages = forest.aggregate == ir::ReduceKind::Mean;
  if (!averages && forest.aggregate != ir::ReduceKind::Sum) {
    fail<UnsupportedError>("the forest kernel only sums or averages its trees");
  }
  const auto flat = std::make_shared<FlatForest>();
  lowering.store().add_packer(0, [flat, op = lowering.op()](Team& /*team*/, std::byte* /*memory*/) {
    *flat = FlatForest(*op.as<ir::Forest>());
  });
  return
      [flat, divisor = averages ? forest.roots.size() : 1](Planner& planner, const ir::Node& node) {
        plan_forest(planner, node, *flat, static_cast<double>(divisor));
      };
}

}  // namespace offramp::cpu
