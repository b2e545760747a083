#include "harness/cases.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/resize.hpp"
#include "ir/ops/views.hpp"

namespace offramp::testing {
namespace {

using namespace ir;

void views(TestGraph& g) {
  const Dim n = g.symbol("n", {3, 1, 0});
  const ValueId x = g.input({n, 6, 35});
  g.output(g.add(Transpose{{2, 0, 1}}, {x}));
  g.output(g.add(Reshape{{n * 35, 6}}, {g.add(Transpose{{0, 2, 1}}, {x})}));
  g.output(g.add(Slice{{0, 5, 3}, {1, -2, 4}, {n, 3, 8}}, {x}));
  g.output(g.add(Broadcast{{2, n, 6, 35}}, {x}));
  g.output(g.add(Transpose{{1, 0}}, {g.input({9, 70}, DType::Int64, {-99, 99})}));
  g.output(g.add(Transpose{{1, 0}}, {g.input({9, 70}, DType::UInt8, {0, 255})}));
}

void arithmetic_on_views(TestGraph& g) {
  const ValueId x = g.input({17, 17});
  const ValueId reversed = g.add(Slice{{16, 16}, {-1, -1}, {17, 17}}, {x});
  g.output(g.add(Binary{BinaryKind::Sub}, {reversed, g.add(Transpose{{1, 0}}, {x})}));
}

void concat(TestGraph& g) {
  const Dim n = g.symbol("n", {5, 0, 18});
  const ValueId x = g.input({2, n, 7});
  const ValueId widened = g.add(Binary{BinaryKind::Mul}, {g.input({2, 1, 7}), g.input({3, 1})});
  const ValueId squashed = g.add(Unary{UnaryKind::Tanh}, {x});
  const ValueId inner = g.add(Concat{1}, {squashed, widened, squashed, g.weight({2, 2, 7})});
  g.output(g.add(Concat{2}, {inner, g.add(Unary{UnaryKind::Neg}, {inner})}));
  g.output(g.add(Concat{0}, {x, squashed}));
}

void pad(TestGraph& g) {
  const ValueId x = g.input({2, 3, g.symbol("h", {5, 4}), 6});
  for (const PadMode mode : {PadMode::Constant, PadMode::Reflect, PadMode::Edge, PadMode::Wrap}) {
    g.output(g.add(Pad{mode, {0, 1, 2, 0}, {0, 0, 1, 3}}, {x}));
  }
  g.output(g.add(Pad{PadMode::Constant, {1, 0, 0, 1}, {0, 0, 0, 1}}, {x, g.scalar(2.5)}));
}

void gather(TestGraph& g) {
  const ValueId tokens = g.input({2, g.symbol("n", {9, 1, 0})}, DType::Int64, {-50, 49});
  g.output(g.add(Gather{0}, {g.weight({50, 37}), tokens}));
  const ValueId x = g.input({3, 7, 5});
  g.output(g.add(Gather{1}, {x, g.input({4}, DType::Int32, {-7, 6})}));
  g.output(g.add(Gather{2}, {x, g.input({}, DType::Int64, {0, 4})}));
  g.output(g.add(GatherElements{1}, {x, g.input({2, 9, 5}, DType::Int64, {-7, 6})}));
  g.output(g.add(GatherNd{}, {x, g.input({6, 2}, DType::Int64, {-3, 2})}));
  g.output(g.add(GatherNd{1}, {x, g.input({3, 4, 1}, DType::Int64, {0, 6})}));
}

void resize(TestGraph& g) {
  const Dim h = g.symbol("h", {5, 8});
  const ValueId x = g.input({2, 19, h, 6});
  const std::vector<double> derived(4, 0);
  g.output(g.add(Resize{ResizeMode::Nearest,
                        {2, 19, h * 2, 12},
                        {1, 1, 2, 2},
                        CoordinateMode::Asymmetric,
                        NearestRounding::Floor},
                 {x}));
  g.output(g.add(Resize{ResizeMode::Linear, {2, 19, 11, 4}, derived}, {x}));
  g.output(g.add(Resize{ResizeMode::Linear, {2, 19, 3, 13}, derived, CoordinateMode::AlignCorners},
                 {x}));
  g.output(g.add(Resize{ResizeMode::Cubic, {2, 19, 7, 9}, derived}, {x}));
}

}  // namespace

Cases movement_cases() {
  return {{"views", views},   {"arithmetic_on_views", arithmetic_on_views},
          {"concat", concat}, {"pad", pad},
          {"gather", gather}, {"resize", resize}};
}

}  // namespace offramp::testing
