#include "backends/cpu/quantized/byte_panels.hpp"

#include <bit>
#include <cstring>

namespace offramp::cpu {
namespace {

/// Reads Int8 or UInt8 elements as numbers.
struct ByteReader {
  ByteReader(const void* data, DType dtype)
      : bytes(static_cast<const Byte*>(data)), flip(dtype == DType::Int8 ? 128 : 0) {}

  int operator[](Index offset) const { return (bytes[offset] ^ flip) - flip; }
  /// The number whose subtraction makes signed bytes of any elements.
  int middle() const { return 128 - flip; }

  const Byte* bytes;
  int flip;
};

using ByteVector = Byte __attribute__((vector_size(16)));
using ShortVector = std::uint16_t __attribute__((vector_size(16)));
using IntVector = std::uint32_t __attribute__((vector_size(16)));

/// Packs as many neighbouring columns as a vector of every target has bytes.
class StripPacker {
 public:
  static constexpr Index width = sizeof(ByteVector);
  /// Four bytes for each column.
  using Quads = std::array<ShortVector, quad>;

  /// `centers` are subtracted from the `count` columns, of which `first` is the first.
  StripPacker(const Byte* first, Index column_stride, Index count, const int* centers)
      : first_(first), column_stride_(column_stride), count_(count) {
    for (Index c = 0; c < count; ++c) {
      centers_[c] = static_cast<Byte>(centers[c]);
    }
  }

  /// The first `missing` weights of the quad are zeros, and the others lie at `offsets`.
  Quads pack_quad(const Index* offsets, Index missing) {
    const auto row = [&](Index j) {
      return j < missing ? ByteVector{} : centered_row(first_ + offsets[j - missing]);
    };
    const auto [low_ab, high_ab] = zip(row(0), row(1));
    const auto [low_cd, high_cd] = zip(row(2), row(3));
    const auto [first, second] = zip(low_ab, low_cd);
    const auto [third, fourth] = zip(high_ab, high_cd);
    sums_ = {sums_[0] + biased_sums(first), sums_[1] + biased_sums(second),
             sums_[2] + biased_sums(third), sums_[3] + biased_sums(fourth)};
    ++quads_;
    return {first, second, third, fourth};
  }

  std::int32_t sum(Index column) const {
    return static_cast<std::int32_t>(sums_[column / 4][column % 4] - quads_ * quad * 128);
  }

  /// Whether any two weights so far allow `NarrowSums::Two`.
  bool are_small() const {
    return std::bit_cast<std::array<Byte, width>>(large_) == std::array<Byte, width>{};
  }

 private:
  static constexpr Byte small = 64;

  static std::array<ShortVector, 2> zip(ByteVector a, ByteVector b) {
    return {std::bit_cast<ShortVector>(__builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4,
                                                               20, 5, 21, 6, 22, 7, 23)),
            std::bit_cast<ShortVector>(__builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27,
                                                               12, 28, 13, 29, 14, 30, 15, 31))};
  }

  static std::array<ShortVector, 2> zip(ShortVector a, ShortVector b) {
    return {__builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11),
            __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15)};
  }

  /// Of each four signed bytes, with 128 added to each.
  static IntVector biased_sums(ShortVector quads) {
    const ShortVector biased = quads ^ 0x8080U;
    const auto pairs = std::bit_cast<IntVector>((biased & 0xFFU) + (biased >> 8U));
    return (pairs & 0xFFFFU) + (pairs >> 16U);
  }

  ByteVector centered_row(const Byte* from) {
    ByteVector row;
    if (column_stride_ == 1 && count_ == width) {
      std::memcpy(&row, from, width);
    } else {
      row = gathered_row(from);
    }
    row -= centers_;
    large_ |= std::bit_cast<ByteVector>(row + small > Byte{2 * small});
    return row;
  }

  ByteVector gathered_row(const Byte* from) const {
    std::array<Byte, width> row{};
    for (Index c = 0; c < count_; ++c) {
      row[c] = from[c * column_stride_];
    }
    return std::bit_cast<ByteVector>(row);
  }

  const Byte* first_;
  Index column_stride_;
  Index count_;
  Index quads_ = 0;
  ByteVector centers_{};
  ByteVector large_{};
  std::array<IntVector, 4> sums_{};
};

/// Something for each column of a panel.
using PanelInts = std::array<int, 4 * max_lanes>;

/// Writes the panel, less `centers`, and its columns' sums. Returns whether its weights are small.
bool pack_byte_panel(const ByteArrangement& arrangement, const Byte* weights, Index matrix,
                     Index panel, const PanelInts& centers, std::int32_t* all_panels,
                     std::int32_t* all_sums) {
  const auto& [layout, depth, matrix_stride, column_stride, offsets] = arrangement;
  const Index width = layout.width_of(panel);
  bool are_small = true;
  for (Index start = 0; start < width; start += StripPacker::width) {
    const Index column = panel * layout.panel_width + start;
    const Index count = std::min(layout.columns_in(panel) - start, StripPacker::width);
    StripPacker strip(weights + matrix * matrix_stride + column * column_stride, column_stride,
                      count, &centers[start]);
    std::int32_t* row = all_panels + arrangement.panel_offset(matrix, panel) + start;
    for (Index segment = 0; segment < layout.segments; ++segment) {
      for (Index k = 0; k < depth; k += quad, row += width) {
        const auto packed =
            strip.pack_quad(&offsets[segment * depth + k], std::max<Index>(k + quad - depth, 0));
        if (width - start >= StripPacker::width) {
          std::memcpy(row, packed.data(), sizeof(packed));
        } else {
          std::memcpy(row, packed.data(), (width - start) * quad);
        }
      }
    }
    for (Index c = 0; c < count; ++c) {
      all_sums[matrix * layout.columns + column + c] = strip.sum(c);
    }
    are_small = are_small && strip.are_small();
  }
  return are_small;
}

/// There is no time to fit the weights to narrow sums, or to subtract their zero points.
class ComputedPanels {
 public:
  ComputedPanels(Planner& planner, ir::ValueId weights, ir::ValueId zero,
                 ByteArrangement arrangement)
      : arrangement_(std::move(arrangement)),
        dtype_(planner.layout().input(weights).dtype),
        weights_(planner.dense_input(weights)),
        zero_(planner.dense_input(zero)),
        zero_stride_(zero == ir::ValueId::None || planner.shape(zero).empty() ? 0 : 1),
        panels_(planner.scratch_floats(arrangement_.layout.size())),
        sums_(planner.scratch_floats(arrangement_.all_columns() + max_lanes)),
        zeros_(planner.scratch_floats(arrangement_.all_columns() + max_lanes)),
        are_small_(planner.layout().scratch(arrangement_.all_panels())) {}

  void pack(const Frame& frame) const {
    const PanelLayout& layout = arrangement_.layout;
    const ByteReader zero(frame.at<Byte>(zero_), dtype_);
    for (Index column = 0; column < arrangement_.all_columns(); ++column) {
      frame.at<std::int32_t>(zeros_)[column] =
          (zero.bytes == nullptr ? 0 : zero[column * zero_stride_]) - zero.middle();
    }
    PanelInts centers;
    centers.fill(zero.middle());
    const auto pack_range = [&](Index begin, Index end, int /*thread*/) {
      for (Index i = begin; i < end; ++i) {
        const auto [matrix, panel] = divide(i, layout.panels());
        frame.at<bool>(are_small_)[i] =
            pack_byte_panel(arrangement_, frame.at<Byte>(weights_), matrix, panel, centers,
                            frame.at<std::int32_t>(panels_), frame.at<std::int32_t>(sums_));
      }
    };
    frame.for_ranges(arrangement_.all_panels(), layout.rows() * layout.panel_width, pack_range);
  }

  PackedBytes find(const Frame& frame) const {
    const std::span zeros(frame.at<const std::int32_t>(zeros_), arrangement_.all_columns());
    const std::span are_small(frame.at<const bool>(are_small_), arrangement_.all_panels());
    const bool is_narrow = frame.target().integer_kernels->multiply_panel.back() != nullptr &&
                           std::ranges::all_of(are_small, std::identity());
    return {
        frame.at<std::int32_t>(panels_), is_narrow ? &narrow_ : &wide_, 0,
        frame.at<std::int32_t>(sums_),
        std::ranges::any_of(zeros, [](int zero) { return zero != 0; }) ? zeros.data() : nullptr};
  }

 private:
  ByteArrangement arrangement_;
  DType dtype_;
  Location weights_;
  Location zero_;
  Index zero_stride_;
  Location panels_;
  Location sums_;
  Location zeros_;
  /// For each panel.
  Location are_small_;
  PanelRoute wide_;
  PanelRoute narrow_{NarrowSums::Two};
};

}  // namespace

PlannedBytes plan_computed_bytes(Planner& planner, ir::ValueId weights, ir::ValueId zero,
                                 ByteArrangement arrangement) {
  PlannedBytes planned{arrangement.layout, arrangement.depth, {}};
  const auto panels =
      std::make_shared<const ComputedPanels>(planner, weights, zero, std::move(arrangement));
  planner.add("pack bytes", [panels](const Frame& frame) { panels->pack(frame); });
  planned.find = [panels](const Frame& frame) { return panels->find(frame); };
  return planned;
}

std::shared_ptr<const BytePanels> BytePanels::add(WeightStore& store, const IntegerKernels& kernels,
                                                  passes::QuantizedWeights weights,
                                                  ByteArrangement arrangement) {
  auto panels = std::make_shared<BytePanels>(kernels, std::move(weights), std::move(arrangement));
  store.add_packer(panels->arrangement_.layout.size() * quad,
                   [panels](Team& team, std::byte* memory) { panels->pack(team, memory); });
  return panels;
}

BytePanels::BytePanels(const IntegerKernels& kernels, passes::QuantizedWeights weights,
                       ByteArrangement arrangement)
    : weights_(std::move(weights)),
      arrangement_(std::move(arrangement)),
      has_narrow_sums_(kernels.multiply_panel.back() != nullptr),
      routes_(arrangement_.all_panels()),
      column_sums_(arrangement_.all_columns() + max_lanes),
      zeros_(column_sums_.size()) {
  weights_.scales.resize(column_sums_.size());
}

PlannedBytes BytePanels::plan() const {
  return {arrangement_.layout, arrangement_.depth, [this](const Frame& /*frame*/) {
            return PackedBytes{packed_,
                               routes_.data(),
                               1,
                               column_sums_.data(),
                               has_zeros_ ? zeros_.data() : nullptr,
                               weights_.scales.data()};
          }};
}

void BytePanels::pack(Team& team, std::byte* memory) {
  packed_ = reinterpret_cast<std::int32_t*>(memory);
  const Index panels = arrangement_.layout.panels();
  team.run(std::ssize(routes_),
           [&](Index i, int /*thread*/) { pack_panel(i / panels, i % panels); });
  has_zeros_ = std::ranges::any_of(zeros_, [](int zero) { return zero != 0; });
  weights_.values = {};
  arrangement_.offsets = std::vector<Index>();
}

/// What to subtract from a column to make signed bytes of it: its zero point, if that will do.
int BytePanels::choose_center(Index matrix, Index column) const {
  const ByteReader values(weights_.values.bytes(), weights_.values.dtype());
  const int zero = weights_.zero_points[matrix * arrangement_.layout.columns + column];
  const Index start = matrix * arrangement_.matrix_stride + column * arrangement_.column_stride;
  const auto fits = [&](Index offset) {
    const int centered = values[start + offset] - zero;
    return centered >= -128 && centered < 128;
  };
  return zero == values.middle() || std::ranges::all_of(arrangement_.offsets, fits)
             ? zero
             : values.middle();
}

void BytePanels::pack_panel(Index matrix, Index panel) {
  const PanelLayout& layout = arrangement_.layout;
  const Index column = panel * layout.panel_width;
  const Index first = matrix * layout.columns + column;
  PanelInts centers{};
  for (Index c = 0; c < layout.columns_in(panel); ++c) {
    centers[c] = choose_center(matrix, column + c);
    zeros_[first + c] = weights_.zero_points[first + c] - centers[c];
  }
  pack_byte_panel(arrangement_, reinterpret_cast<const Byte*>(weights_.values.bytes()), matrix,
                  panel, centers, packed_, column_sums_.data());
  if (has_narrow_sums_) {
    routes_[matrix * layout.panels() + panel] =
        choose_route(packed_ + arrangement_.panel_offset(matrix, panel), layout.segments,
                     arrangement_.depth, layout.width_of(panel));
  }
}

}  // namespace offramp::cpu
