#include "ir/ops/recurrent.hpp"

#include <gtest/gtest.h>

#include "cpu/rig.hpp"

namespace offramp::cpu {
namespace {

using ir::Recurrent;
using ir::ValueId;
using enum ir::RecurrentKind;

struct RecurrentSizes {
  Index times;
  Index batch;
  Index width;
  Index units;
};

/// Compares all outputs with those of the layer as a Loop.
void check_layer(const Recurrent& layer, const RecurrentSizes& sizes, bool has_optional_inputs) {
  const auto [times, batch, width, units] = sizes;
  const Index directions = layer.directions();
  const Index gates = layer.gate_count() * units;
  Rig rig;
  const auto weights = [&](Index depth) {
    const double bound = 1 / std::sqrt(depth + 1);
    const Tensor values = rig.random({directions, gates, depth}, DType::Float32, -bound, bound);
    return has_optional_inputs ? rig.b.constant(values) : rig.input(values);
  };
  ir::ValueIds inputs{rig.input({times, batch, width}), weights(width), weights(units)};
  if (has_optional_inputs) {
    inputs.push_back(rig.constant({directions, 2 * gates}));
    inputs.push_back(
        rig.input(rig.random({batch}, DType::Int64, 0, static_cast<double>(times + 2))));
    for (int i = 0; i < layer.state_count(); ++i) {
      inputs.push_back(rig.input({directions, batch, units}));
    }
  }
  ir::ValueIds parts = rig.b.add_multi(layer, inputs);
  for (ValueId& part : std::span(parts).subspan(1)) {
    part = rig.b.reshape(part, {1, directions, batch, units});
  }
  rig.check(rig.b.concat(parts, 0), {"recurrent"});
}

TEST(Recurrent, EveryKindInEveryDirection) {
  using enum ir::Direction;
  for (const ir::RecurrentKind kind : {Plain, GruResetBefore, GruResetAfter, Lstm}) {
    for (const ir::Direction direction : {Forward, Reverse, Both}) {
      check_layer({kind, direction}, {4, 3, 5, 19}, true);
      check_layer({kind, direction}, {1, 1, 9, 8}, false);
    }
  }
}

TEST(Recurrent, ThreadsShareUnitsOrSamples) {
  for (const ir::RecurrentKind kind : {GruResetBefore, Lstm}) {
    check_layer({kind}, {3, 4, 6, 131}, true);
    check_layer({kind}, {3, 20, 6, 7}, true);
  }
}

TEST(Recurrent, WithoutStepsGivesItsFirstStates) {
  check_layer({Lstm}, {0, 2, 3, 4}, true);
}

}  // namespace

}  // namespace offramp::cpu
