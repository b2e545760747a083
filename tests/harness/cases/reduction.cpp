#include "harness/cases.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/softmax.hpp"

namespace offramp::testing {
namespace {

using namespace ir;

void reduce(TestGraph& g) {
  using enum ReduceKind;
  const ValueId x = g.input({3, 21, g.symbol("n", {5, 1}), 37});
  g.output(g.add(Reduce{Sum, {3}}, {x}));
  g.output(g.add(Reduce{Mean, {2, 3}}, {x}));
  g.output(g.add(Reduce{Max, {1}}, {x}));
  g.output(g.add(Reduce{Min, {0, 2}}, {x}));
  g.output(g.add(Reduce{Product, {0}}, {x}));
  g.output(g.add(Reduce{Mean, {0, 1, 2, 3}}, {g.add(Unary{UnaryKind::Abs}, {x})}));
  g.output(g.add(Reduce{Sum, {1}}, {g.input({4, 70}, DType::Int64, {-9, 9})}));
}

void reduce_over_nothing(TestGraph& g) {
  const ValueId x = g.input({g.symbol("n", {0, 2}), 5});
  g.output(g.add(Reduce{ReduceKind::Sum, {0}}, {x}));
  g.output(g.add(Reduce{ReduceKind::Max, {0}}, {x}));
  g.output(g.add(Reduce{ReduceKind::Sum, {1}}, {x}));
}

void arg_reduce_with_ties(TestGraph& g) {
  const ValueId x = g.add(Cast{DType::Float32}, {g.input({5, 70, 3}, DType::Int32, {-9, 9})});
  g.output(g.add(ArgReduce{ReduceKind::Max, 1}, {x}));
  g.output(g.add(ArgReduce{ReduceKind::Min, 1, true}, {x}));
  g.output(g.add(ArgReduce{ReduceKind::Max, 2}, {x}));
}

void softmax(TestGraph& g) {
  const ValueId x = g.input({3, 5, g.symbol("n", {67, 1, 1500})}, DType::Float32, {-4, 4});
  g.output(g.add(Softmax{2}, {x}));
  g.output(g.add(Softmax{1}, {x}));
  g.output(g.add(Softmax{2, true}, {x}));
  g.output(g.add(Softmax{0}, {g.input(Tensor::of<float>({3}, {1000, 1001, -1000}))}));
}

void norms(TestGraph& g) {
  const Dim n = g.symbol("n", {7, 1});
  const ValueId x = g.input({2, n, 100}, DType::Float32, {0, 3});
  const ValueId sum = g.add(Binary{BinaryKind::Add}, {x, g.input({2, n, 100})});
  g.output(g.add(Norm{2, 1e-5}, {sum, g.weight({100}), g.weight({100})}));
  g.output(g.add(Norm{2, 1e-6, false}, {x, g.weight({100})}));
  g.output(g.add(Norm{1, 1e-5}, {x}));
}

void norm_whose_residual_is_read_again(TestGraph& g) {
  const ValueId sum = g.add(Binary{BinaryKind::Add}, {g.input({9, 64}), g.input({9, 64})});
  const ValueId normed = g.add(Norm{1, 1e-5}, {sum, g.weight({64}), g.weight({64})});
  g.output(g.add(Binary{BinaryKind::Add}, {normed, sum}));
}

void group_norm(TestGraph& g) {
  const ValueId x = g.input({2, 12, 5, g.symbol("w", {7, 2})});
  g.output(g.add(GroupNorm{3, 1e-5}, {x, g.weight({12}), g.weight({12})}));
  g.output(g.add(GroupNorm{12, 1e-5}, {x, g.weight({12}), g.weight({12})}));
}

}  // namespace

Cases reduction_cases() {
  return {{"reduce", reduce},
          {"reduce_over_nothing", reduce_over_nothing},
          {"arg_reduce_with_ties", arg_reduce_with_ties},
          {"softmax", softmax},
          {"norms", norms},
          {"norm_whose_residual_is_read_again", norm_whose_residual_is_read_again},
          {"group_norm", group_norm}};
}

}  // namespace offramp::testing
