#include "backends/cpu/engine/weights.hpp"

#include <algorithm>
#include <functional>

#include "tensor/dtype.hpp"
#include "tensor/file_buffer.hpp"
#include "tensor/storage.hpp"

namespace offramp::cpu {
namespace {

/// Floats that one task packs, where the matrices are that large.
constexpr Index task_size = 1 << 16;
/// Smaller matrices would save little memory, and meet too few rows at a time to repay widening.
constexpr Index least_halves = 1 << 15;
/// Shallower products spend their time on their results. Their taps may also be merged later.
constexpr Index least_paired_depth = 16;

void pack_all(Team& team, const Arrangement& arrangement, const std::byte* source, float* packed) {
  const PanelLayout& layout = arrangement.layout;
  if (layout.size() == 0) {
    return;
  }
  const Index wanted = divide_up(task_size, layout.rows() * layout.panel_width);
  const Index panels_at_once =
      arrangement.strides.column == 1 ? std::max<Index>(wanted, 8) : wanted;
  const Index parts = divide_up(layout.panels(), panels_at_once);
  const Index count = layout.matrices * parts;
  const Index tasks = std::min(count, divide_up(layout.size() * 4, task_size));
  team.run(tasks, [&](Index task, int /*thread*/) {
    for (Index i = count * task / tasks; i < count * (task + 1) / tasks; ++i) {
      const Index matrix = i / parts;
      const Index first = i % parts * panels_at_once;
      pack_panels(
          layout, source + layout.source_bytes(arrangement.offsets[matrix]), arrangement.strides,
          first, std::min(first + panels_at_once, layout.panels()),
          reinterpret_cast<std::byte*>(packed) + layout.bytes(matrix * layout.matrix_size()));
    }
  });
}

Index aligned_floats(Index bytes) {
  return round_up(divide_up(bytes, sizeof(float)), max_lanes);
}

Index aligned_size(const WeightStore::Entry& entry) {
  const PanelLayout& layout = entry.arrangement.layout;
  return aligned_floats(layout.bytes(layout.size()));
}

}  // namespace

std::vector<Index> all_offsets(const Shape& shape, const Strides& strides) {
  std::vector<Index> offsets(element_count(shape));
  Shape index(shape.size(), 0);
  for (Index& offset : offsets) {
    offset = offset_of(index, strides);
    next_index(index, shape);
  }
  return offsets;
}

const WeightStore::Entry& WeightStore::add(const Tensor& constant, const Arranger& arranger,
                                           Narrowing allowed) {
  const bool usable = !arranger.needs_dense ||
                      is_dense(constant.shape(), constant.strides(), row_major(constant.rank()));
  Tensor source = usable ? constant : constant.clone();
  Arrangement arrangement = arranger.arrange(source.shape(), source.strides());
  PanelLayout& layout = arrangement.layout;
  if (arranger.may_narrow && allowed.to_pairs && layout.depth >= least_paired_depth &&
      layout.depth % 2 == 0) {
    layout.dtype = DType::BFloat16;
    layout.in_pairs = true;
  } else if (arranger.may_narrow && allowed.to_halves && layout.size() >= least_halves) {
    source = before_widening(source);
    layout.dtype = source.dtype();
  }
  std::vector<const Entry*>& same_source =
      by_source_[{Storage::buffer(source).get(), Storage::offset(source)}];
  for (const Entry* entry : same_source) {
    if (entry->arrangement == arrangement) {
      return *entry;
    }
  }
  same_source.push_back(&entries_.emplace_back(Entry{std::move(source), std::move(arrangement)}));
  return entries_.back();
}

void WeightStore::pack(Team& team) {
  by_source_.clear();
  Index floats = 0;
  for (const Entry& entry : entries_) {
    floats = checked_add(floats, aligned_size(entry));
  }
  for (const auto& [bytes, pack] : packers_) {
    floats = checked_add(floats, aligned_floats(bytes));
  }
  memory_ = host_memory().allocate_lasting(storage_size(DType::Float32, floats));
  auto* next = static_cast<float*>(memory_->address());
  std::vector<std::pair<Entry*, float*>> places;
  for (Entry& entry : entries_) {
    places.emplace_back(&entry, next);
    next += aligned_size(entry);
  }
  // A weight is resident twice while it is packed, so the largest go while memory is emptiest.
  std::ranges::stable_sort(places, std::greater(),
                           [](const auto& place) { return aligned_size(*place.first); });
  for (const auto& [entry, place] : places) {
    pack_all(team, entry->arrangement, entry->source.bytes(), place);
    entry->source = {};
    entry->packed = place;
  }
  for (auto& [bytes, pack] : packers_) {
    std::exchange(pack, nullptr)(team, reinterpret_cast<std::byte*>(next));
    next += aligned_floats(bytes);
  }
  packers_.clear();
}

Panels Weights::plan(Planner& planner, ir::ValueId value) const {
  if (constant_ != nullptr) {
    return {constant_->arrangement.layout, constant_->packed};
  }
  View view = planner.layout().input(value);
  if (arranger_.needs_dense) {
    view = planner.layout().input(value, row_major(view.rank()));
  }
  Arrangement arrangement = arranger_.arrange(view.shape, view.strides);
  const Panels panels{
      arrangement.layout, nullptr,
      planner.layout().scratch(arrangement.layout.bytes(arrangement.layout.size()))};
  planner.add("pack", [arrangement = std::move(arrangement), from = view.location,
                       to = panels.scratch](const Frame& frame) {
    pack_all(frame.team(), arrangement, frame.at<std::byte>(from), frame.at(to));
  });
  return panels;
}

}  // namespace offramp::cpu
