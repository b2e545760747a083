#include "backends/cpu/quantized/byte_panels.hpp"

namespace offramp::cpu {
namespace {

/// Reads Int8 or UInt8 elements as numbers.
struct ByteReader {
  explicit ByteReader(const Tensor& tensor)
      : bytes(reinterpret_cast<const Byte*>(tensor.bytes())),
        flip(tensor.dtype() == DType::Int8 ? 128 : 0) {}

  int operator[](Index offset) const { return (bytes[offset] ^ flip) - flip; }

  const Byte* bytes;
  int flip;
};

}  // namespace

std::shared_ptr<const BytePanels> BytePanels::add(WeightStore& store, const IntegerKernels& kernels,
                                                  passes::QuantizedWeights weights, Source source) {
  auto panels = std::make_shared<BytePanels>(kernels, std::move(weights), std::move(source));
  store.add_packer(panels->layout_.size() * quad,
                   [panels](Team& team, std::byte* memory) { panels->pack(team, memory); });
  return panels;
}

BytePanels::BytePanels(const IntegerKernels& kernels, passes::QuantizedWeights weights,
                       Source source)
    : weights_(std::move(weights)),
      source_(std::move(source)),
      depth_(std::ssize(source_.offsets) / source_.segments),
      layout_{source_.groups,          source_.segments,
              divide_up(depth_, quad), std::ssize(weights_.scales) / source_.groups,
              kernels.lanes,           kernels.panel_width},
      has_narrow_sums_(kernels.multiply_panel.back() != nullptr),
      routes_(source_.groups * layout_.panels()),
      column_sums_(weights_.scales.size() + max_lanes),
      zeros_(column_sums_.size()) {
  weights_.scales.resize(column_sums_.size());
}

void BytePanels::pack(Team& team, std::byte* memory) {
  packed_ = reinterpret_cast<std::int32_t*>(memory);
  team.run(std::ssize(routes_), [&](Index i, int /*thread*/) {
    pack_panel(i / layout_.panels(), i % layout_.panels());
  });
  has_zeros_ = std::ranges::any_of(zeros_, [](int zero) { return zero != 0; });
  weights_.values = {};
  source_ = {};
}

/// What to subtract from a column to make signed bytes of it: its zero point, if that will do.
int BytePanels::choose_center(Index column) const {
  const ByteReader values(weights_.values);
  const int middle = 128 - values.flip;
  const int zero = weights_.zero_points[column];
  const auto fits = [&](Index offset) {
    const int centered = values[column * source_.column_stride + offset] - zero;
    return centered >= -128 && centered < 128;
  };
  return zero == middle || std::ranges::all_of(source_.offsets, fits) ? zero : middle;
}

void BytePanels::pack_panel(Index group, Index panel) {
  const ByteReader values(weights_.values);
  const Index first = group * layout_.columns + panel * layout_.panel_width;
  const Index columns = layout_.columns_in(panel);
  std::array<int, 4 * max_lanes> centers{};
  std::array<int, 4 * max_lanes> sums{};
  for (Index c = 0; c < columns; ++c) {
    centers[c] = choose_center(first + c);
  }
  std::int32_t* const start = packed_ + group * layout_.matrix_size() + layout_.panel_offset(panel);
  std::int32_t* row = start;
  std::fill_n(row, layout_.rows() * layout_.width_of(panel), 0);
  const Index column_stride = source_.column_stride;
  for (Index i = 0; i < layout_.rows(); ++i, row += layout_.width_of(panel)) {
    const Index k = i % layout_.depth * quad;
    const Index missing = std::max<Index>(k + quad - depth_, 0);
    std::array<Index, quad> offsets{};
    std::copy_n(&source_.offsets[i / layout_.depth * depth_ + k], quad - missing,
                offsets.begin() + missing);
    for (Index c = 0; c < columns; ++c) {
      const auto weight = [&](Index j) {
        return j < missing ? 0 : values[(first + c) * column_stride + offsets[j]] - centers[c];
      };
      const std::array<int, quad> w{weight(0), weight(1), weight(2), weight(3)};
      sums[c] += w[0] + w[1] + w[2] + w[3];
      row[c] = static_cast<std::int32_t>(Byte(w[0]) | Byte(w[1]) << 8U | Byte(w[2]) << 16U |
                                         std::uint32_t{Byte(w[3])} << 24U);
    }
  }
  if (has_narrow_sums_) {
    routes_[group * layout_.panels() + panel] =
        choose_route(start, layout_.segments, depth_, layout_.width_of(panel));
  }
  for (Index c = 0; c < columns; ++c) {
    column_sums_[first + c] = sums[c];
    zeros_[first + c] = weights_.zero_points[first + c] - centers[c];
  }
}

}  // namespace offramp::cpu
