#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "device/device.hpp"
#include "device/memory_plan.hpp"
#include "ir/graph.hpp"
#include "tensor/shape.hpp"

namespace offramp::device {

/// Where a view begins. `Layout::resolve` turns it into memory once the arguments are known.
struct Location {
  int block = -1;
  /// In bytes.
  std::int64_t offset = 0;
};

/// A tensor as a step sees it. `dtype` is the type in memory.
struct View {
  DType dtype = DType::Undefined;
  Shape shape;
  Strides strides;
  Location location;

  int rank() const { return static_cast<int>(shape.size()); }
  std::int64_t size() const { return element_count(shape); }
  bool is_dense(const AxisOrder& order) const { return offramp::is_dense(shape, strides, order); }
  AxisOrder order() const { return order_of(shape, strides); }
  View broadcast_to(const Shape& target) const;
  View transposed(const AxisOrder& order) const;
};

/// The finished plan of one partition at one shape.
class Layout {
 public:
  std::size_t scratch_bytes() const { return scratch_bytes_; }
  /// The sizes of further arenas, if one buffer cannot hold all. Their memory follows the outputs
  /// in the arguments.
  const std::vector<std::size_t>& further_arenas() const { return further_arenas_; }
  Region resolve(Location location, const Arguments& arguments) const;

 private:
  friend class LayoutPlanner;

  struct Block {
    enum class Kind : std::uint8_t { Input, Output, Scratch, Fixed };
    Kind kind = Kind::Scratch;
    /// The port of an Input or Output.
    std::size_t port = 0;
    /// The memory of a Fixed block; of a block in an arena, only the offset.
    Region region = {};
  };

  std::vector<Block> blocks_;
  std::size_t scratch_bytes_ = 0;
  std::vector<std::size_t> further_arenas_;
};

/// Decides strides and memory inside a partition, for back ends that launch their own kernels.
///
/// In `specialise`, go through the nodes in order. Offer each to `try_alias`. For the rest, ask for
/// the inputs, then the outputs and scratch, make the step, and call `end_step`. Layout is only
/// ever strides: a convolution asks for channels-last, an elementwise step follows its input, and a
/// copy appears where a step cannot read what the last one wrote.
///
/// Everything that a step is given stays intact until its `end_step`. Steps must run in order.
class LayoutPlanner {
 public:
  struct Hooks {
    /// Must append a step that copies between views of one shape. Their dtypes differ only if
    /// `storage_type` does. It is called before the step that needs it is made.
    std::function<void(const View& from, const View& to)> copy;
    /// The memory that holds a constant dense and row-major, in its storage type. It is owned by
    /// the Executable. Called only for constants that a step asks for.
    std::function<Region(ir::ValueId constant)> constant;
    /// The type in which a constant or inner value is kept, if not its own; ports keep theirs.
    std::function<DType(ir::ValueId value)> storage_type = {};
  };

  /// Whether a step can write an output whose strides have gaps. The innermost axis never has any,
  /// but the start may be aligned only for one element.
  enum class Gaps : std::uint8_t { Forbidden, Allowed };

  LayoutPlanner(const ir::Graph& graph, const Bindings& bindings, std::size_t alignment,
                Hooks hooks);

  const Bindings& bindings() const { return *bindings_; }
  Shape shape(ir::ValueId value) const;

  /// Handles Reshape, Transpose, Slice, Broadcast and Concat, copying only what it must, and
  /// returns true. Returns false for any other node.
  bool try_alias(const ir::Node& node);

  /// The value as it lies: with any strides, zero and negative ones too.
  View input(ir::ValueId value);
  /// The value dense in `order` and in its storage type, copied if it is not. Copies are shared.
  View input(ir::ValueId value, const AxisOrder& order);

  /// Memory for a result, laid out in `order`. It is the caller's output where that fits; with gaps
  /// allowed it may be part of the Concat that reads it.
  View output(ir::ValueId value, const AxisOrder& order, Gaps gaps = Gaps::Forbidden);

  /// Workspace for this step alone.
  Location scratch(std::size_t bytes);

  void end_step();

  /// Copies out the outputs that were not written in place, and packs the arena.
  Layout finish(std::size_t largest_buffer = SIZE_MAX);

 private:
  struct ConcatParts {
    /// Where each part starts along the axis, and where the last ends.
    std::vector<std::int64_t> starts;
    /// The first position of each value.
    std::unordered_map<ir::ValueId, std::size_t> positions;
  };

  DType storage_type(ir::ValueId value) const;
  int add_block(Layout::Block block, std::size_t bytes);
  View allocate(DType dtype, Shape shape, const AxisOrder& order);
  const View& current(ir::ValueId value);
  View touch(View view);
  void copy(const View& from, const View& to);
  std::optional<View> place_in_output(ir::ValueId value, const AxisOrder& order);
  void place(ir::ValueId value, const AxisOrder& order, Gaps gaps);
  const ir::Node* find_concat(ir::ValueId value, std::size_t& use) const;
  const ConcatParts& parts_of(const ir::Node& concat);
  View concat_part(const ir::Node& concat, std::size_t position);
  void alias_concat(const ir::Node& node);
  void alias_reshape(const ir::Node& node);

  const ir::Graph* graph_;
  const Bindings* bindings_;
  std::size_t alignment_;
  Hooks hooks_;
  Layout layout_;
  std::vector<Lifetime> lifetimes_;
  /// Per value: where it was written, then its copies in other layouts.
  std::vector<std::vector<View>> views_;
  std::vector<View> output_views_;
  /// Per value: its position among the outputs, or -1.
  std::vector<int> output_port_;
  /// By the Concat's result.
  std::unordered_map<ir::ValueId, ConcatParts> concats_;
  int step_ = 0;
};

}  // namespace offramp::device
