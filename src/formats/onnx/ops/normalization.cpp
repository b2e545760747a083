#include <algorithm>

#include "formats/formulas.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/reduce.hpp"

namespace offramp::onnx {
namespace {

constexpr double default_epsilon = 1e-5F;

Wire mean_over(Wire x, std::vector<int> axes) {
  std::ranges::sort(axes);
  return x.apply(ir::Reduce{ir::ReduceKind::Mean, std::move(axes)});
}

struct Moments {
  Wire mean;
  Wire variance;
};

Moments moments_over(Wire x, const std::vector<int>& axes) {
  // The second term takes out the first's rounding error, which a small variance would amplify.
  const Wire rough = mean_over(x, axes);
  const Wire mean = rough + mean_over(x - rough, axes);
  const Wire centered = x - mean;
  return {mean, mean_over(centered * centered, axes)};
}

Wire deviation(Wire variance, double epsilon) {
  return (variance + epsilon).apply(UnaryKind::Sqrt);
}

/// Before opset 14, asking for the statistics is what says so.
bool is_training(const Node& node) {
  if (node.opset() >= 14) {
    return node.flag("training_mode");
  }
  return !node.flag("is_test") &&
         (node.has_output(1) || node.has_output(2) || node.has_output(3) || node.has_output(4));
}

Outputs batch_normalization(Node& node) {
  const Wire x = node.input(0).widened();
  const double epsilon = node.real("epsilon", default_epsilon);
  const double momentum = node.real("momentum", 0.9F);
  // With `spatial` off, old opsets give parameters for each position too.
  const bool is_spatial = node.flag("spatial", true);
  const auto parameter = [&](int i) {
    const Wire given = node.input(i).cast(x.dtype());
    return given.rank() == 1 && x.rank() > 1 ? given.along(1, x.rank()) : given;
  };
  const Moments stored = {parameter(3), parameter(4)};
  Moments used = stored;
  Wires outputs = {x};
  if (is_training(node)) {
    std::vector<int> axes = row_major(is_spatial ? x.rank() : 1);
    std::erase(axes, 1);
    used = moments_over(x, axes);
    const auto as_stored = [&](Wire statistic) {
      return statistic.reshape(node.input(3).shape()).cast(node.input(3).dtype());
    };
    const auto running = [&](Wire old, Wire current) {
      return as_stored((old * momentum) + (current * (1 - momentum)));
    };
    // Caffe2, where the op comes from, and ONNX Runtime save the inverse deviation as the variance.
    outputs = {x, running(stored.mean, used.mean), running(stored.variance, used.variance),
               as_stored(used.mean),
               as_stored(deviation(used.variance, epsilon).apply(UnaryKind::Reciprocal))};
  }
  const Wire scale = parameter(1) / deviation(used.variance, epsilon);
  // Stored statistics fold into one product and one sum; those of the batch must cancel exactly.
  const Wire y = is_training(node) ? ((x - used.mean) * scale) + parameter(2)
                                   : (x * scale) + (parameter(2) - (used.mean * scale));
  outputs[0] = y.reshape(x.shape()).cast(node.input(0).dtype());
  return outputs;
}

Wire normalize(const ir::Norm& norm, Wire x, Wire scale, Wire bias) {
  return x.apply(norm, {scale.cast(x.dtype()), bias ? bias.cast(x.dtype()) : bias});
}

/// The mean and the inverse deviation that a layer normalisation may also give.
Wires statistics(const ir::Norm& norm, Wire input, DType dtype) {
  std::vector<int> axes = row_major(input.rank());
  axes.erase(axes.begin(), axes.begin() + norm.first_axis);
  const Wire x = input.widened();
  Moments moments = moments_over(x, axes);
  if (!norm.subtract_mean) {
    moments.variance = mean_over(x * x, axes);
  }
  const Wire inverse = deviation(moments.variance, norm.epsilon).apply(UnaryKind::Reciprocal);
  return {moments.mean.cast(dtype), inverse.cast(dtype)};
}

template <bool subtract_mean>
Outputs layer_normalization(Node& node) {
  const Wire x = node.input(0);
  const Wire scale = node.input(1);
  const ir::Norm norm{x.axis(node.integer("axis", -1)), node.real("epsilon", default_epsilon),
                      subtract_mean};
  // The result has the type of the scale, which only RMS normalisation lets differ.
  const Wire y =
      normalize(norm, x.dtype() == scale.dtype() ? x : x.widened(), scale, node.optional_input(2))
          .cast(scale.dtype());
  const DType stashed = node.element_type("stash_type", DType::Float32);
  if (node.output_count() == 1) {
    return y;
  }
  const Wires extras = statistics(norm, x, stashed);
  return subtract_mean ? Wires{y, extras[0], extras[1]} : Wires{y, extras[1]};
}

template <bool subtract_mean>
Outputs skip_layer_normalization(Node& node) {
  const DType dtype = node.input(0).dtype();
  const Wire bias = node.optional_input(subtract_mean ? 4 : 3);
  const Wire biased = plus_optional(node.input(0).widened(), bias ? bias.widened() : bias);
  const Wire x = biased + node.input(1).widened();
  const ir::Norm norm{x.axis(-1), node.real("epsilon", 1e-12F), subtract_mean};
  const Wire y = normalize(norm, x, node.input(2), subtract_mean ? node.optional_input(3) : Wire());
  const Wires extras =
      node.has_output(1) || node.has_output(2) ? statistics(norm, x, DType::Float32) : Wires(2);
  return {y.cast(dtype), extras[0], extras[1], x.cast(dtype)};
}

/// The tokens of each sample that the mask in input 7 keeps, or zeros without one.
Wire mask_lengths(Node& node) {
  const Wire words = node.input(0);
  return node.has_input(7) ? sum(node.input(7), {1}).squeeze(1)
                           : words.scalar(0).broadcast({words.size(0)});
}

Outputs embed_layer_normalization(Node& node) {
  const Wire words = node.input(0).of_rank(2);
  const Wire positions = node.has_input(8) ? node.input(3).gather(0, node.input(8))
                                           : node.input(3).narrow(0, 0, words.size(1));
  Wire x = node.input(2).gather(0, words).widened() + positions.widened();
  if (node.has_input(1)) {
    x = x + node.input(4).gather(0, node.input(1)).widened();
  }
  // It says only whether the second output is wanted.
  node.ignore({"mask_index_type"});
  const Wire y = normalize({2, node.real("epsilon", 1e-12F)}, x, node.input(5), node.input(6));
  const DType dtype = node.input(2).dtype();
  return {y.cast(dtype), mask_lengths(node), x.cast(dtype)};
}

Outputs quantized_embed_layer_normalization(Node& node) {
  // Input `i` has its scale in input `i + 6` and its zero point in input `i + 11`.
  const auto real = [&](int i, Wire stored) {
    const auto wide = [](Wire x) { return x.cast(DType::Float32); };
    return (wide(stored) - wide(node.input(i + 11).item())) * node.input(i + 6).item();
  };
  const Wire words = node.input(0).of_rank(2);
  Wire x =
      real(2, node.input(2).gather(0, words)) + real(3, node.input(3).narrow(0, 0, words.size(1)));
  if (node.has_input(1)) {
    x = x + real(4, node.input(4).gather(0, node.input(1)));
  }
  return {normalize({2, node.real("epsilon", 1e-12F)}, x, real(5, node.input(5)),
                    real(6, node.input(6))),
          mask_lengths(node)};
}

Outputs instance_normalization(Node& node) {
  const Wire x = node.input(0);
  const Wire scale = node.input(1);
  return x.apply(ir::GroupNorm{scale.size(0), node.real("epsilon", default_epsilon)},
                 {scale, node.input(2)});
}

Outputs group_normalization(Node& node) {
  const Wire x = node.input(0);
  const Dim groups = node.integer("num_groups");
  node.ignore({"stash_type"});  // Statistics are always in float32 or better.
  // Opset 18 gives one scale and bias for each group.
  const auto per_channel = [&](Wire given) {
    const Dims spread = {given.size(0), floor_div(x.size(1), given.size(0))};
    return node.opset() >= 21 ? given : given.unsqueeze(1).broadcast(spread).reshape({x.size(1)});
  };
  return x.apply(ir::GroupNorm{groups, node.real("epsilon", default_epsilon)},
                 {per_channel(node.input(1)), per_channel(node.input(2))});
}

Outputs local_response_normalization(Node& node) {
  return formats::normalize_across_channels(node.input(0), node.integer("size"),
                                            node.real("alpha", 1e-4F), node.real("beta", 0.75),
                                            node.real("bias", 1));
}

Outputs lp_normalization(Node& node) {
  const Wire x = node.input(0);
  const Ints axis = {node.integer("axis", -1)};
  const std::int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) {
    fail<ModelError>("expected p to be 1 or 2, found {}", p);
  }
  const Wire norm =
      p == 1 ? sum(x.apply(UnaryKind::Abs), axis) : sum(x * x, axis).apply(UnaryKind::Sqrt);
  return where(equal(norm, x.scalar(0)), x.scalar(0), x / norm);
}

Outputs mean_variance_normalization(Node& node) {
  const Wire x = node.input(0);
  const Ints usual = node.flag("across_channels") ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  const std::vector<int> axes = resolve_axes(node.integers("axes", usual), x.rank());
  const Moments moments = moments_over(x, axes.empty() ? row_major(x.rank()) : axes);
  const double epsilon = node.opset() >= 29 ? node.real("epsilon", 1e-9F) : 1e-9;
  const Wire centered = x - moments.mean;
  return node.flag("normalize_variance", true)
             ? centered / (deviation(moments.variance, 0) + epsilon)
             : centered;
}

/// With `has_skip`, the residual and its bias are added first, and that sum is the second output.
template <bool has_skip>
Outputs microsoft_group_norm(Node& node) {
  const bool is_last = node.flag("channels_last", true);
  const auto channels_second = [&](Wire x) { return is_last ? x.move_axis(-1, 1) : x; };
  const auto as_given = [&](Wire x) { return is_last ? x.move_axis(1, -1) : x; };
  Wire x = channels_second(node.input(0).of_rank(4));
  if (has_skip) {
    const Wire skip = node.input(3);
    x = x + (skip.rank() == 2 ? skip.unsqueeze(2).unsqueeze(3) : channels_second(skip));
    x = node.has_input(4) ? x + node.input(4).along(1, 4) : x;
  }
  Wire y = x.apply(ir::GroupNorm{node.integer("groups"), node.real("epsilon", default_epsilon)},
                   {node.input(1).cast(x.dtype()), node.input(2).cast(x.dtype())});
  y = node.flag("activation") ? y.apply(ir::Activation{ir::ActivationKind::Silu}) : y;
  return {as_given(y), has_skip ? as_given(x) : Wire()};
}

Outputs gated_rms_norm(Node& node) {
  const Wire x = node.input(0);
  const Wire scale = node.input(1).of_rank(1);
  const Wire rows = x.reshape(
      joined(x.sizes(0, x.rank() - 1), {floor_div(x.size(-1), scale.size(0)), scale.size(0)}));
  const Wire y =
      normalize({x.rank(), node.real("epsilon", default_epsilon), false}, rows, scale, {});
  const bool is_silu =
      node.choice<bool>("activation", {{"silu", true}, {"swish", true}, {"sigmoid", false}});
  const Wire gate = node.input(2);
  return y.reshape(x.shape()) * (is_silu ? gate.apply(ir::Activation{ir::ActivationKind::Silu})
                                         : gate.apply(UnaryKind::Sigmoid));
}

Outputs image_scaler(Node& node) {
  const Wire x = node.input(0).of_rank(4) * node.real("scale", 1);
  return node.has("bias") ? x + node.wire(node.list("bias")).cast(x.dtype()).along(1, 4) : x;
}

constexpr OpEntry normalization_table[] = {
    {"BatchNormalization", batch_normalization},
    {"GroupNormalization", group_normalization},
    {"ImageScaler", in_float32<image_scaler>},
    {"InstanceNormalization", instance_normalization},
    {"LRN", in_float32<local_response_normalization>},
    {"LayerNormalization", layer_normalization<true>},
    {"LpNormalization", in_float32<lp_normalization>},
    {"MeanVarianceNormalization", in_float32<mean_variance_normalization>},
    {"RMSNormalization", layer_normalization<false>},
    {"SimplifiedLayerNormalization", layer_normalization<false>},
    {"EmbedLayerNormalization", embed_layer_normalization, microsoft_domain},
    {"GatedRMSNorm", in_float32<gated_rms_norm>, microsoft_domain},
    {"GroupNorm", in_float32<microsoft_group_norm<false>>, microsoft_domain},
    {"QEmbedLayerNormalization", quantized_embed_layer_normalization, microsoft_domain},
    {"SimplifiedLayerNormalization", layer_normalization<false>, microsoft_domain},
    {"SkipGroupNorm", in_float32<microsoft_group_norm<true>>, microsoft_domain},
    {"SkipLayerNormalization", skip_layer_normalization<true>, microsoft_domain},
    {"SkipSimplifiedLayerNormalization", skip_layer_normalization<false>, microsoft_domain},
};

}  // namespace

const OpTable normalization_ops = normalization_table;

}  // namespace offramp::onnx
