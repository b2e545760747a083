// The ops of StableHLO that converters from PyTorch and JAX leave in a file, as its specification
// defines them.

#include <algorithm>

#include "formats/tflite/ops/table.hpp"
#include "formats/tflite/scope.hpp"
#include "ir/ops/scatter.hpp"

namespace offramp::tflite {
namespace {

/// Each tap of a window becomes a node.
constexpr std::int64_t most_window_taps = 4096;

/// Puts `gaps[axis]` copies of `fill` between neighbours, and then pads or crops the ends.
Wire spread_and_pad(Wire x, Wire fill, const Ints& gaps, const Ints& before, const Ints& after) {
  for (const Ints* list : {&gaps, &before, &after}) {
    require_count(list->size(), x.rank(), "amounts of padding");
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (gaps[axis] != 0) {
      Dims spread = x.shape();
      spread[axis] = x.size(axis) * (Dim(gaps[axis]) + 1);
      ir::Pad op{ir::PadMode::Constant, Dims(x.rank() + 1, 0), Dims(x.rank() + 1, 0)};
      op.after[axis + 1] = gaps[axis];
      x = x.unsqueeze(axis + 1)
              .apply(op, {fill})
              .reshape(spread)
              .narrow(axis, 0, max(spread[axis] - gaps[axis], 0));
    }
  }
  return formats::pad_or_crop(x, ir::PadMode::Constant, to_dims(before), to_dims(after), fill);
}

Ints gaps_for(const Ints& dilations) {
  return transformed<Ints>(dilations, [](std::int64_t step) { return (Dim(step) - 1).value(); });
}

Outputs pad_between(Node& node) {
  return spread_and_pad(node.stored(0), node.stored(1).item(), node.integers("interior_padding"),
                        node.integers("edge_padding_low"), node.integers("edge_padding_high"));
}

Outputs dilate(Node& node) {
  const Ints none(node.stored(0).rank(), 0);
  return spread_and_pad(node.stored(0), node.stored(2).item(), gaps_for(node.constant_ints(1)),
                        none, none);
}

/// How a subgraph of one op joins two values. None if it has no op, and so takes the second.
std::optional<BinaryKind> combiner_of(const Node& node) {
  static const std::map<std::string_view, BinaryKind> kinds = {
      {"ADD", BinaryKind::Add},        {"STABLEHLO_ADD", BinaryKind::Add},
      {"MUL", BinaryKind::Mul},        {"STABLEHLO_MULTIPLY", BinaryKind::Mul},
      {"MAXIMUM", BinaryKind::Max},    {"STABLEHLO_MAXIMUM", BinaryKind::Max},
      {"MINIMUM", BinaryKind::Min},    {"STABLEHLO_MINIMUM", BinaryKind::Min},
      {"LOGICAL_OR", BinaryKind::Max}, {"LOGICAL_AND", BinaryKind::Min}};
  const Subgraph& body = *node.scope().session().model->subgraphs[node.definition().subgraphs[0]];
  if (body.operators.empty()) {
    return std::nullopt;
  }
  if (body.operators.size() > 1 || !kinds.contains(body.operators[0].type)) {
    fail<UnsupportedError>("only one sum, product, minimum or maximum is supported as the body");
  }
  return kinds.at(body.operators[0].type);
}

Outputs reduce_window(Node& node) {
  const std::optional<BinaryKind> kind = combiner_of(node);
  const Wire initial = node.stored(1).item();
  const int rank = node.stored(0).rank();
  const auto list = [&](const char* name, std::size_t count, std::int64_t fallback) {
    const Ints values = node.integers(name).empty() ? Ints(count, fallback) : node.integers(name);
    require_count(values.size(), count, name);
    return values;
  };
  const Ints pairs = list("padding", 2 * rank, 0);
  Ints before;
  Ints after;
  for (int axis = 0; axis < rank; ++axis) {
    before.push_back(pairs[2 * axis]);
    after.push_back(pairs[(2 * axis) + 1]);
  }
  Wire x = spread_and_pad(node.stored(0), initial, gaps_for(list("base_dilations", rank, 1)),
                          before, after);
  const ir::Window window{list("window_dimensions", rank, 1), list("window_strides", rank, 1),
                          list("window_dilations", rank, 1), Dims(rank, 0), Dims(rank, 0)};
  window.check(rank);
  // These ops may be regrouped, so the window is reduced one axis at a time.
  for (int axis = 0; axis < rank; ++axis) {
    if (!kind || window.kernel[axis] > most_window_taps) {
      fail<UnsupportedError>("only windows of up to {} along an axis, with a body, are supported",
                             most_window_taps);
    }
    node.require_at_least(x.size(axis), window.extent(axis),
                          fmt::format("the padded size of axis {}", axis));
    const Dim count = floor_div(x.size(axis) - window.extent(axis), window.strides[axis]) + 1;
    Wire total = x.stride(axis, 0, window.strides[axis], count);
    for (std::int64_t tap = 1; tap < window.kernel[axis]; ++tap) {
      total = total.apply(
          *kind, x.stride(axis, tap * window.dilations[axis], window.strides[axis], count));
    }
    x = total;
  }
  return kind ? x.apply(*kind, initial) : x;
}

/// How a gather or a scatter addresses its operand.
struct Windows {
  /// The starts as [batch..., coordinate], and the axis of the operand that each coordinate is for.
  Wire starts;
  std::vector<int> addressed;
  /// The axes of the operand along which a window has one element and no axis.
  std::vector<int> collapsed;
  /// The axes of the result, or the updates, that run within a window. The others are the batch.
  std::vector<int> within;

  int rank() const { return starts.rank() - 1 + static_cast<int>(within.size()); }

  /// For windows of `sizes`: the coordinate along one axis of the operand of each element, in a
  /// shape that broadcasts to the result's. `adjust` may move the starts.
  Wire coordinates(int axis, const Dims& sizes, const std::function<Wire(Wire)>& adjust) const {
    Wire found = starts.scalar(0).reshape(Dims(rank(), 1));
    if (const auto place = std::ranges::find(addressed, axis); place != addressed.end()) {
      found = adjust(starts.at(-1, place - addressed.begin()));
      for (const int inner : within) {
        found = found.unsqueeze(inner);
      }
    }
    if (contains(collapsed, axis)) {
      return found;
    }
    const auto skipped = std::ranges::count_if(collapsed, [&](int other) { return other < axis; });
    return found + starts.iota(sizes[axis]).along(within[axis - skipped], rank());
  }
};

Windows windows_of(Node& node, const char* addressed, const char* collapsed, const char* within) {
  const int rank = node.stored(0).rank();
  const Wire indices = node.stored(1).cast(DType::Int64);
  const std::int64_t vector_axis = node.integer("index_vector_dim");
  Windows windows{
      vector_axis == indices.rank() ? indices.unsqueeze(-1) : indices.move_axis(vector_axis, -1),
      ir::resolve_axes(node.integers(addressed), rank),
      ir::resolve_axes(node.integers(collapsed), rank),
      {}};
  require_count(node.integers(within).size() + windows.collapsed.size(), rank, "axes of a window");
  windows.within =
      ir::resolve_axes(node.integers(within),
                       windows.starts.rank() - 1 + static_cast<int>(node.integers(within).size()));
  std::ranges::sort(windows.within);
  return windows;
}

/// Each start is clamped so that its window fits.
Outputs gather_windows(Node& node) {
  const Wire x = node.stored(0);
  const Windows windows =
      windows_of(node, "start_index_map", "collapsed_slice_dims", "offset_dims");
  const Dims sizes = to_dims(node.integers("slice_sizes"));
  require_count(sizes.size(), x.rank(), "sizes of a window");
  Wire positions = windows.starts.scalar(0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    node.require_at_least(x.size(axis), sizes[axis], fmt::format("the size of axis {}", axis));
    const auto clamp = [&](Wire start) {
      return start.apply(BinaryKind::Min, start.scalar_of(x.size(axis) - sizes[axis]))
          .apply(BinaryKind::Max, 0);
    };
    positions =
        (positions * positions.scalar_of(x.size(axis))) + windows.coordinates(axis, sizes, clamp);
  }
  return x.flatten().gather(0, positions);
}

/// Updates that fall outside are left out.
Outputs scatter_windows(Node& node) {
  const Wire x = node.stored(0);
  const Windows windows = windows_of(node, "scatter_dims_to_operand_dims", "inserted_window_dims",
                                     "update_window_dims");
  const Wire updates = node.stored(2).of_rank(windows.rank());
  Dims sizes;
  auto next = windows.within.begin();
  for (int axis = 0; axis < x.rank(); ++axis) {
    sizes.push_back(contains(windows.collapsed, axis) ? 1 : updates.size(*next++));
  }
  Wire positions = windows.starts.scalar(0);
  Wire is_inside = equal(positions, positions);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Wire size = positions.scalar_of(x.size(axis));
    const Wire coordinates = windows.coordinates(axis, sizes, std::identity());
    is_inside = is_inside & (size.scalar(0) <= coordinates) & (coordinates < size);
    positions = (positions * size) + coordinates;
  }
  const Dim count = product(x.shape());
  positions = where(is_inside, positions, positions.scalar_of(count)).broadcast(updates.shape());
  return concat({x.flatten(), x.scalar(0).reshape({1})}, 0)
      .apply(ir::ScatterElements{0, combiner_of(node)}, {positions.flatten(), updates.flatten()})
      .narrow(0, 0, count)
      .reshape(x.shape());
}

constexpr OpEntry stablehlo_table[] = {
    {"DILATE", dilate},
    {"STABLEHLO_GATHER", gather_windows},
    {"STABLEHLO_PAD", pad_between},
    {"STABLEHLO_REDUCE_WINDOW", reduce_window},
    {"STABLEHLO_SCATTER", scatter_windows},
};

}  // namespace

const OpTable stablehlo_ops = stablehlo_table;

}  // namespace offramp::tflite
