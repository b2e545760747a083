#include "harness/cases.hpp"
#include "harness/layers.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/views.hpp"
#include "tensor/convert.hpp"
#include "tensor/storage.hpp"

namespace offramp::testing {
namespace {

using namespace ir;

/// An input of noise in which the elements at `places` are `value`.
ValueId input_holding(TestGraph& g, const Shape& shape, float value,
                      std::initializer_list<std::int64_t> places) {
  const Tensor tensor = random_tensor(DType::Float32, shape, {}, g.random());
  for (const std::int64_t place : places) {
    tensor.data<float>()[place] = value;
  }
  return g.input(tensor);
}

ValueId filled_input(TestGraph& g, const Shape& shape, double value, DType dtype) {
  return g.input(from_doubles(dtype, shape, std::vector<double>(element_count(shape), value)));
}

void attention_hides_a_nan_key(TestGraph& g) {
  const Tensor keep = Tensor::of<bool>({1, 1, 2, 3}, {true, false, true, false, false, true});
  const ValueId k = input_holding(g, {1, 2, 3, 16}, nan, {16, 70});
  g.output(g.add(
      Attention{0.25, ZeroRows::None, -infinity},
      {g.input({1, 2, 2, 16}), k, g.input({1, 2, 3, 16}), g.input({1, 1, 1, 3}), g.input(keep)}));
}

/// The first head's values hold an infinity, which even a weight of zero turns into NaN.
void attention_clears_nan_rows(TestGraph& g) {
  const ValueId q = input_holding(g, {1, 2, 5, 16}, nan, {3, 100});
  const ValueId v = input_holding(g, {1, 2, 3, 16}, infinity, {20});
  g.output(g.add(Attention{0.25, ZeroRows::NotFinite}, {q, g.input({1, 2, 3, 16}), v}));
}

/// The products overflow unless the scale comes first.
void attention_near_overflow(TestGraph& g) {
  const ValueId huge = filled_input(g, {1, 1, 4, 64}, 0x1p62, DType::Float32);
  g.output(g.add(Attention{1.0 / 64}, {huge, huge, g.input({1, 1, 4, 8})}));
}

void norms_of_level_rows(TestGraph& g) {
  g.output(g.add(Norm{1, 1e-12}, {filled_input(g, {2, 768}, 10.1, DType::Float32)}));
  g.output(g.add(Norm{1, 1e-12}, {g.input({3, 300}, DType::Float32, {1000, 1000.01})}));
  for (const ValueId x : {filled_input(g, {1, 6, 15, 13}, 1000.1, DType::Float32),
                          g.input({1, 6, 15, 13}, DType::Float32, {1000, 1000.01})}) {
    g.output(g.add(GroupNorm{2, 1e-9}, {x, g.weight({6}), g.weight({6})}));
  }
}

/// The tanh brings the outputs that do depend on the pixel down to the size of the others.
void conv_beside_an_extreme_pixel(TestGraph& g) {
  const ValueId weights = g.weight({32, 32, 3, 3}, DType::Float32, weight_range(288));
  for (const float value : {1e6F, -3e38F, infinity, nan}) {
    const ValueId x = input_holding(g, {1, 32, 22, 23}, value, {5, 3 * 506 + 250, 32 * 506 - 1});
    g.output(g.add(Unary{UnaryKind::Tanh}, {g.add(Conv{square(3, 1, 1)}, {x, weights})}));
  }
}

void denormals_count(TestGraph& g) {
  const ValueId x = g.input(Tensor::of<float>({4}, {1e-39F, -1e-44F, 0, 0.5F}));
  const auto log = [&](ValueId of) { return g.add(Unary{UnaryKind::Log}, {of}); };
  g.output(g.add(Unary{UnaryKind::Sign}, {x}));
  g.output(g.add(Binary{BinaryKind::Less}, {g.scalar(0), x}));
  g.output(g.add(Binary{BinaryKind::Equal}, {g.scalar(0), x}));
  g.output(g.add(Cast{DType::Bool}, {x}));
  g.output(log(g.add(Activation{ActivationKind::Clip, 1e-45, HUGE_VAL}, {x})));
  g.output(
      log(g.add(Binary{BinaryKind::Add}, {g.add(Unary{UnaryKind::Abs}, {x}), g.scalar(1e-42)})));
  const ValueId tiny = g.scalar(1e-40);
  g.output(g.add(Binary{BinaryKind::Div}, {x, g.add(Binary{BinaryKind::Max}, {x, tiny})}));
}

/// As in the logarithm of a silent spectrogram.
void denormal_floor_after_a_product(TestGraph& g) {
  for (const BinaryKind kind : {BinaryKind::Max, BinaryKind::Add}) {
    const ValueId silence = filled_input(g, {1, 8, 6, 8}, 0, DType::Float32);
    for (const ValueId y : {g.add(MatMul{}, {silence, g.weight({8, 8})}),
                            g.add(Conv{square(1)}, {silence, g.weight({8, 8, 1, 1})})}) {
      g.output(g.add(Unary{UnaryKind::Log}, {g.add(Binary{kind}, {y, g.scalar(1e-45)})}));
    }
  }
}

/// Each product overflows float16, and each pair of them cancels.
void half_products_cancel(TestGraph& g) {
  const ValueId a = filled_input(g, {16, 64}, 300, DType::Float16);
  const Tensor signs = from_doubles(DType::Float16, {2, 1}, std::vector<double>{300, -300});
  const ValueId b = g.input(broadcast_view(signs, {32, 2, 16}).clone().reshaped({64, 16}));
  g.output(g.add(MatMul{}, {a, b}));
  const ValueId heads = g.add(Reshape{{1, 1, 16, 64}}, {a});
  g.output(g.add(Attention{0.125}, {heads, heads, g.input({1, 1, 16, 8}, DType::Float16)}));
}

/// The maximum instructions of GPUs give the operand that is not NaN.
void fused_relu_passes_nan_on(TestGraph& g) {
  const ValueId image = input_holding(g, {1, 16, 6, 8}, nan, {5, 300});
  const ValueId depthwise = g.add(Conv{square(3, 1, 1), 16}, {image, g.weight({16, 1, 3, 3})});
  const ValueId sum = g.add(Binary{BinaryKind::Add}, {image, g.weight({8})});
  for (const ValueId y :
       {conv(g, image, 16, square(3, 1, 1)), linear(g, image, 16), depthwise, sum}) {
    g.output(g.add(Activation{ActivationKind::Relu}, {y}));
  }
  g.output(g.add(Activation{ActivationKind::Clip, 0, 6}, {conv(g, image, 16, square(1))}));
}

}  // namespace

Cases extreme_half_cases() {
  return {{"attention_hides_a_nan_key", attention_hides_a_nan_key},
          {"attention_clears_nan_rows", attention_clears_nan_rows},
          {"half_products_cancel", half_products_cancel},
          {"fused_relu_passes_nan_on", fused_relu_passes_nan_on}};
}

Cases extreme_value_cases() {
  Cases cases = extreme_half_cases();
  cases.insert(cases.end(), {{"attention_near_overflow", attention_near_overflow},
                             {"norms_of_level_rows", norms_of_level_rows},
                             {"conv_beside_an_extreme_pixel", conv_beside_an_extreme_pixel},
                             {"denormals_count", denormals_count},
                             {"denormal_floor_after_a_product", denormal_floor_after_a_product}});
  return cases;
}

}  // namespace offramp::testing
