#include "cpu/wide_kernels.hpp"

#include <bit>

#include "backends/cpu/kernels/bfloat16.hpp"
#include "backends/cpu/kernels/table.hpp"

namespace offramp::cpu {
namespace {

/// Its operations are calls, which keeps the unrolled kernels quick to compile.
struct Wide {
  static constexpr int lanes = 16;
  static constexpr int registers = 32;
  using Mask = std::array<bool, lanes>;

  [[gnu::noinline]] static Wide all(float value) {
    Wide result;
    result.lane.fill(value);
    return result;
  }
  [[gnu::noinline]] static Wide load_first(const float* from, Index count) {
    Wide result{};
    std::copy_n(from, count, result.lane.begin());
    return result;
  }
  [[gnu::noinline]] void store_first(float* to, Index count) const {
    std::copy_n(lane.begin(), count, to);
  }
  static Wide load(const float* from) { return load_first(from, lanes); }
  void store(float* to) const { store_first(to, lanes); }
  static Mask first(Index count) {
    Mask mask{};
    std::fill_n(mask.begin(), count, true);
    return mask;
  }

  std::array<float, lanes> lane;
};

template <class Function, class... Operands>
[[gnu::noinline]] auto each(Function function, const Operands&... operands) {
  std::array<decltype(function(operands[0]...)), Wide::lanes> result;
  for (int i = 0; i < Wide::lanes; ++i) {
    result[i] = function(operands[i]...);
  }
  return result;
}

// clang-format off
using In = const Wide&;
Wide operator+(In a, In b) { return {each([](float x, float y) { return x + y; }, a.lane, b.lane)}; }
Wide operator-(In a, In b) { return {each([](float x, float y) { return x - y; }, a.lane, b.lane)}; }
Wide operator*(In a, In b) { return {each([](float x, float y) { return x * y; }, a.lane, b.lane)}; }
Wide operator/(In a, In b) { return {each([](float x, float y) { return x / y; }, a.lane, b.lane)}; }
Wide operator-(In a) { return {each([](float x) { return -x; }, a.lane)}; }
Wide abs(In a) { return {each([](float x) { return std::abs(x); }, a.lane)}; }
Wide sqrt(In a) { return {each([](float x) { return std::sqrt(x); }, a.lane)}; }
Wide floor(In a) { return {each([](float x) { return std::floor(x); }, a.lane)}; }
Wide ceil(In a) { return {each([](float x) { return std::ceil(x); }, a.lane)}; }
Wide round(In a) { return {each([](float x) { return std::nearbyint(x); }, a.lane)}; }
Wide::Mask equal(In a, In b) { return each([](float x, float y) { return x == y; }, a.lane, b.lane); }
Wide::Mask less(In a, In b) { return each([](float x, float y) { return x < y; }, a.lane, b.lane); }
Wide::Mask less_equal(In a, In b) { return each([](float x, float y) { return x <= y; }, a.lane, b.lane); }
// clang-format on

Wide mul_add(In a, In b, In c) {
  return {each([](double x, double y, double z) { return static_cast<float>(x * y + z); }, a.lane,
               b.lane, c.lane)};
}

Wide select(const Wide::Mask& mask, In yes, In no) {
  return {each([](bool set, float x, float y) { return set ? x : y; }, mask, yes.lane, no.lane)};
}

Wide at_least(In x, In low) {
  return {each([](float a, float b) { return std::max(a, b); }, x.lane, low.lane)};
}

Wide at_most(In x, In high) {
  return {each([](float a, float b) { return std::min(a, b); }, x.lane, high.lane)};
}

Wide low_bits_as_exponent(In a) {
  return {each([](float x) { return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) << 23U); },
               a.lane)};
}

Wide high_bits_as_number(In a) {
  return {each([](float x) { return static_cast<float>(std::bit_cast<std::uint32_t>(x) >> 23U); },
               a.lane)};
}

float sum_of_lanes(In a) {
  float sum = 0;
  for (const float x : a.lane) {
    sum += x;
  }
  return sum;
}

float max_of_lanes(In a) {
  return *std::max_element(a.lane.begin(), a.lane.end());
}

/// As VDPBF16PS: the upper halves of each lane, and then the lower.
struct WidePairProducts {
  static Wide add(In a, In b, In sums) {
    const auto dot = [](float x, float y, float sum) {
      const auto half = [](float pair, unsigned shift) {
        return std::bit_cast<float>(std::bit_cast<std::uint32_t>(pair) << shift & 0xFFFF0000U);
      };
      return (sum + half(x, 0) * half(y, 0)) + half(x, 16) * half(y, 16);
    };
    return {each(dot, a.lane, b.lane, sums.lane)};
  }
};

}  // namespace

const BFloat16Kernels& wide_bfloat16_kernels() {
  return HWY_NAMESPACE::bfloat16_table<Wide, WidePairProducts>;
}

const Kernels& wide_kernels() {
  static constexpr Kernels table = HWY_NAMESPACE::make_table<Wide>("emulated 16 lanes");
  return table;
}

}  // namespace offramp::cpu
