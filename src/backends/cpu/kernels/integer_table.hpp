#pragma once

#include <tuple>

#include "backends/cpu/kernels/block_gemm.hpp"
#include "backends/cpu/kernels/integer_gemm.hpp"
#include "backends/cpu/kernels/rescale.hpp"

namespace offramp::cpu::HWY_NAMESPACE {

/// `Dot` is exact for all weights. The `NarrowDots`, if any, are for `NarrowSums::Two` and `Four`.
template <class Dot, class... NarrowDots>
constexpr IntegerKernels make_integer_table(std::string_view name, std::string_view isa) {
  using Fastest = std::tuple_element_t<sizeof...(NarrowDots), std::tuple<Dot, NarrowDots...>>;
  return {
      .name = name,
      .isa = isa,
      .lanes = Ints::lanes,
      .tile_rows = byte_tile_rows,
      .panel_width = Dot::vectors * Ints::lanes,
      .input_shift = Dot::shift,
      .multiply_panel = {multiply_byte_panel<Dot>, multiply_byte_panel<NarrowDots>...},
      .rescale = rescale,
      .correct = correct,
      .decode = decode,
      .encode = encode,
      .add_bytes = add_bytes,
      .round_row = round_row,
      .blocks = {{{multiply_block_panel<Fastest, 4>, unpack_block_panel<4>},
                  {multiply_block_panel<Dot, 8>, unpack_block_panel<8>}}},
  };
}

}  // namespace offramp::cpu::HWY_NAMESPACE
