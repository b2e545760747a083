#include "ir/ops/forest.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "cpu/rig.hpp"

namespace offramp::cpu {
namespace {

/// Some are floats, some lie between two floats, and some beyond all.
constexpr std::array tree_numbers{0.0,   -0.0,   1.0,  -2.0,  0.1,      double{0.1F}, -0.1,
                                  1e-50, -1e-50, 1e50, -1e50, HUGE_VAL, -HUGE_VAL,    double{NAN}};

/// Every node leads to later ones, so that trees share parts and differ in depth.
ir::Forest drawn_forest(std::mt19937& random, ir::ReduceKind aggregate) {
  constexpr int tests = 150;
  constexpr int count = tests + 20;
  const auto below = [&](int end) { return static_cast<Index>(random() % end); };
  const auto number = [&] { return tree_numbers[below(tree_numbers.size())]; };
  ir::Forest forest{{}, {}, 3, aggregate};
  for (int i = 0; i < tests; ++i) {
    const auto later = [&] { return i + 1 + below(count - i - 1); };
    forest.nodes.push_back({static_cast<ir::TreeTest>(i % 7), below(2) == 0, 1 + below(4), number(),
                            later(), later()});
    for (Index members = below(4); members > 0; --members) {
      forest.nodes.back().members.push_back(number());
    }
  }
  for (int i = tests; i < count; ++i) {
    forest.nodes.push_back({.votes = std::vector(below(3), ir::Vote{below(3), 1.0 / i})});
  }
  for (int i = 0; i < count; i += 2) {
    forest.roots.push_back(i);
  }
  return forest;
}

TEST(Forest, EveryTestAtItsEdgesGivesTheSameBits) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): runs must repeat.
  for (const Index rows : {1, 3, 301}) {
    for (const ir::ReduceKind aggregate : {ir::ReduceKind::Sum, ir::ReduceKind::Mean}) {
      Rig rig;
      const Tensor features(DType::Float32, {rows, 6});
      for (float& feature : features.data<float>()) {
        feature = static_cast<float>(tree_numbers[random() % tree_numbers.size()]);
        feature = random() % 3 == 0 ? std::nextafter(feature, 0.05F) : feature;
      }
      rig.check(rig.b.add(drawn_forest(random, aggregate), {rig.input(features)}),
                {.with = "forest", .tolerance = 0});
    }
  }
}

}  // namespace

}  // namespace offramp::cpu
