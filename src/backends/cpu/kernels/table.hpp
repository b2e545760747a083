#pragma once

#include "backends/cpu/kernels/cache_rows.hpp"
#include "backends/cpu/kernels/cells.hpp"
#include "backends/cpu/kernels/conversions.hpp"
#include "backends/cpu/kernels/depthwise.hpp"
#include "backends/cpu/kernels/fft.hpp"
#include "backends/cpu/kernels/folds.hpp"
#include "backends/cpu/kernels/gemm.hpp"
#include "backends/cpu/kernels/maps.hpp"
#include "backends/cpu/kernels/narrow_groups.hpp"
#include "backends/cpu/kernels/normalize.hpp"
#include "backends/cpu/kernels/transpose.hpp"
#include "backends/cpu/kernels/typed_gemm.hpp"
#include "backends/cpu/kernels/winograd.hpp"

namespace offramp::cpu::HWY_NAMESPACE {

template <class V, std::size_t... kind>
constexpr auto map_functions(std::index_sequence<kind...> /*unused*/) {
  return std::array{&map_block<V, static_cast<MapKind>(kind)>...};
}

template <class V, std::size_t... kind>
constexpr auto fold_functions(std::index_sequence<kind...> /*unused*/) {
  return std::array{FoldKernels{&fold_along_row<V, static_cast<FoldKind>(kind)>,
                                &fold_across_rows<V, static_cast<FoldKind>(kind)>}...};
}

template <class V, std::size_t... kind>
constexpr auto cell_functions(std::index_sequence<kind...> /*unused*/) {
  return std::array{&cell_row<V, static_cast<CellKind>(kind)>...};
}

/// Instantiates every kernel for the vector type `V`.
template <class V>
constexpr Kernels make_table(std::string_view name) {
  return {
      .name = name,
      .lanes = V::lanes,
      .tile_rows = tile_rows,
      .panel_width = tile_vectors<V> * V::lanes,
      .typed_panel_bytes = 2 * typed_vector_bytes<V>,
      .multiply_panel = multiply_panel<V>,
      .multiply_doubles = multiply_typed_panel<V, double>,
      .multiply_integers32 = multiply_typed_panel<V, std::uint32_t>,
      .multiply_integers64 = multiply_typed_panel<V, std::uint64_t>,
      .depthwise_row = depthwise_row<V>,
      .narrow_groups_row = narrow_groups_row<V>,
      .winograd_input = winograd_input<V>,
      .winograd_weights = winograd_weights<V>,
      .winograd_output = winograd_output<V>,
      .maps = map_functions<V>(std::make_index_sequence<map_kind_count>()),
      .folds = fold_functions<V>(std::make_index_sequence<fold_kind_count>()),
      .softmax_row = softmax_row<V>,
      .norm_row = norm_row<V>,
      .blend_rows = blend_rows<V>,
      .scale_rows = scale_rows<V>,
      .dot_rows = dot_rows<V>,
      .score_keys = score_keys<V>,
      .mix_values = mix_values<V>,
      .deviations = sum_deviations<V, false>,
      .squared_deviations = sum_deviations<V, true>,
      .best_rows = best_rows<V>,
      .running_sums = running_sums<V>,
      .cells = cell_functions<V>(std::make_index_sequence<cell_kind_count>()),
      .fourier_pass = fourier_pass<V>,
      .transpose = transpose_squares<V>,
      .conversions = conversions,
  };
}

}  // namespace offramp::cpu::HWY_NAMESPACE
