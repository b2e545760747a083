#include "tensor/dim.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "offramp/error.hpp"

namespace offramp {
namespace {

class DimTest : public ::testing::Test {
 protected:
  const Dim h = Dim::size_symbol("h");
  const Dim w = Dim::size_symbol("w");
};

TEST_F(DimTest, EqualExpressionsAreProvablyEqual) {
  EXPECT_EQ((h + 1) * (w + 2), (w * h) + (h * 2) + w + 2);
  EXPECT_EQ(floor_div(h * w * 384, h * w * 12), 32);
  EXPECT_EQ(floor_div((h + 1) * (w + 1) * 8, h + 1), (w + 1) * 8);
  EXPECT_EQ(ceil_div(ceil_div(h, 2), 2), ceil_div(h, 4));
  EXPECT_EQ(min(h, std::numeric_limits<std::int64_t>::max()), h);
  EXPECT_EQ(max(min(h, 512), 0), min(512, h));
  EXPECT_EQ(broadcast(broadcast(h, w), h), broadcast(w, h));
  EXPECT_EQ(is_equal(h, -1), 0);
  EXPECT_NE(h, Dim::size_symbol("h"));
}

TEST_F(DimTest, AnExpressionOfAnyDepthIsEvaluatedAnewForNewValues) {
  Dim deep = h;
  for (int i = 0; i < 50'000; ++i) {
    deep = max(deep - 1, 0);
  }
  Bindings bindings;
  bindings.bind(h, 50'007);
  EXPECT_EQ(bindings(deep), 7);
  bindings.bind(h, 50'009);
  EXPECT_EQ(bindings(deep), 9);
  bindings.clear();
  bindings.bind(h, 3);
  EXPECT_EQ(bindings(deep), 0);
}

TEST_F(DimTest, BroadcastIsNotMax) {
  Bindings bindings;
  bindings.bind(h, 0);
  bindings.bind(w, 1);
  EXPECT_EQ(bindings(broadcast(h, w)), 0);
  EXPECT_EQ(bindings(max(h, w)), 1);
}

TEST_F(DimTest, PrintsReadably) {
  EXPECT_EQ(to_string(floor_div(h + 1, 2) * 3 - 1), "3*((h+1)//2)-1");
}

TEST_F(DimTest, OverflowIsAnError) {
  EXPECT_THROW(h * (std::int64_t{1} << 62) * 4, ModelError);
}

TEST_F(DimTest, ExpressionsThatShareTheirPartsStayCheap) {
  Dim size = h;
  std::int64_t expected = 1000;
  for (int i = 0; i < 200; ++i) {
    size = floor_div(size, 3) + floor_div(size * 5, 7);
    expected = (expected / 3) + (expected * 5 / 7);
    size = min(size, 5000);
    expected = std::min<std::int64_t>(expected, 5000);
  }
  Bindings bindings;
  bindings.bind(h, 1000);
  EXPECT_EQ(bindings(size), expected);
  EXPECT_LT(to_string(size).size(), 2000U);
}

/// An expression beside the number that plain arithmetic gives for it.
struct Sample {
  Dim dim;
  std::int64_t value;
};

Sample combine(const Sample& a, const Sample& b, std::mt19937& random) {
  const auto floored = [](std::int64_t x, std::int64_t y) {
    return static_cast<std::int64_t>(std::floor(static_cast<double>(x) / static_cast<double>(y)));
  };
  const bool small = std::abs(a.value) < 50 && std::abs(b.value) < 50;
  switch (random() % 9) {
    case 0: return {a.dim + b.dim, a.value + b.value};
    case 1: return {a.dim - b.dim, a.value - b.value};
    case 2: return small ? Sample{a.dim * b.dim, a.value * b.value} : a;
    case 3: return b.value == 0 ? a : Sample{floor_div(a.dim, b.dim), floored(a.value, b.value)};
    case 4: return b.value == 0 ? a : Sample{ceil_div(a.dim, b.dim), -floored(-a.value, b.value)};
    case 5: return {min(a.dim, b.dim), std::min(a.value, b.value)};
    case 6: return {max(a.dim, b.dim), std::max(a.value, b.value)};
    case 7: return {is_equal(a.dim, b.dim), a.value == b.value ? 1 : 0};
    default: return {select(is_less(a.dim, 2), a.dim, b.dim), a.value < 2 ? a.value : b.value};
  }
}

TEST_F(DimTest, RandomExpressionsKeepTheirValuesAndBounds) {
  const Dim k = Dim::integer_symbol("k");
  for (unsigned seed = 0; seed < 3000; ++seed) {
    std::mt19937 random(seed);
    const auto draw = [&](int low, int high) {
      return low + static_cast<int>(random() % (high - low));
    };
    std::vector<Sample> pool = {{h, draw(0, 20)}, {w, draw(0, 4)}, {k, draw(-9, 9)}};
    Bindings bindings;
    for (const Sample& symbol : pool) {
      bindings.bind(symbol.dim, symbol.value);
    }
    for (const int constant : {2, draw(-4, 9), draw(1, 7)}) {
      pool.push_back({constant, constant});
    }
    for (int step = 0; step < 12; ++step) {
      const Sample made =
          combine(pool[random() % pool.size()], pool[random() % pool.size()], random);
      ASSERT_EQ(bindings(made.dim), made.value) << to_string(made.dim) << ", seed " << seed;
      ASSERT_LE(made.dim.lower_bound(), made.value) << to_string(made.dim);
      ASSERT_GE(made.dim.upper_bound(), made.value) << to_string(made.dim);
      pool.push_back(made);
    }
  }
}

}  // namespace
}  // namespace offramp
