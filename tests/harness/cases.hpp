#pragma once

#include <functional>
#include <limits>
#include <ostream>
#include <string>
#include <vector>

#include "harness/test_graph.hpp"

namespace offramp::testing {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float nan = std::numeric_limits<float>::quiet_NaN();

/// A graph that every back end must run whole and right.
struct Case {
  std::string name;
  std::function<void(TestGraph&)> build;

  TestGraph graph() const {
    TestGraph made;
    build(made);
    return made;
  }
};

/// How GoogleTest shows a case.
inline void PrintTo(const Case& one, std::ostream* out) {
  *out << one.name;
}

using Cases = std::vector<Case>;

/// The differential suite: the families below, each from its file in cases/.
Cases all_cases();

Cases elementwise_cases();
Cases movement_cases();
Cases reduction_cases();
Cases convolution_cases();
Cases matrix_cases();

/// For back ends that generate kernels: larger graphs whose steps have several routes, or sit at
/// the edges of tiles and groups.
Cases route_cases();
/// For the same: the rarer types, and arithmetic where languages differ.
Cases scalar_edge_cases();
/// For those and the CPU: NaN, infinity, and values that are huge, denormal or all alike.
Cases extreme_value_cases();
/// Those of them that hold at `fp16` too.
Cases extreme_half_cases();
/// For the CPU and the GPUs: caches, rotary embeddings, and weights in blocks.
Cases decoder_cases();
/// For the GPUs: sorting, scattering, sampling and Fourier transforms.
Cases irregular_cases();
/// For the same: NonZero, suppression and regions, whose work depends on the data.
Cases detection_cases();
/// For the same: recurrent layers.
Cases recurrent_cases();
/// For the same: attention, transposed convolutions and integer products that fill several tiles.
Cases tiled_cases();
/// For the same: rows so long that a GPU with many cores splits them.
Cases long_row_cases();

}  // namespace offramp::testing
