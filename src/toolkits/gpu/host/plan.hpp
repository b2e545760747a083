#pragma once

#include <any>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "device/layout_planner.hpp"
#include "support/checked.hpp"

namespace offramp::gpu {

/// One way to do a step.
struct Route {
  enum class Use : std::uint8_t {
    Any,
    /// So slow to set up that a shape that is not timed passes it over.
    IfTimed,
    /// Too slow to be worth timing; taken only where no other route works.
    LastResort,
    /// Never timed. Its code suits all sizes, so it serves a new shape whose better routes would
    /// have to be compiled.
    Reserve,
  };

  /// Such as "cuDNN"; may be empty.
  std::string name;
  /// Gives the code, in the back end's own type. Most routes are never taken, so it is made on
  /// demand.
  std::function<std::any()> generate;
  Use use = Use::Any;

  bool is_timed() const { return use == Use::Any || use == Use::IfTimed; }
  bool suits_new_shapes() const { return use == Use::Any || use == Use::Reserve; }

  template <class Code>
  Code code() const {
    return std::any_cast<Code>(generate());
  }
};

struct Step {
  std::string name;
  ir::Sources sources;
  /// The most promising first.
  std::vector<Route> routes;
  /// False for a step so small that any route takes as long as its launch.
  bool is_worth_timing = true;
  /// Of its node's result. It tells most steps apart without their code.
  std::int64_t elements = 0;
};

/// Where the tensors of a partition lie at one shape.
class Places {
 public:
  device::Layout layout;
  /// The bytes of each input and output. The layout's further arenas count as outputs.
  std::vector<std::size_t> input_bytes;
  std::vector<std::size_t> output_bytes;

  /// Makes memory that the layout does not know of addressable, and keeps it alive.
  device::Location add_buffer(std::shared_ptr<const Buffer> buffer) {
    buffers_.push_back(std::move(buffer));
    return {.block = -1 - static_cast<int>(buffers_.size())};
  }
  device::Region resolve(device::Location location, const device::Arguments& arguments) const {
    return location.block < -1 ? device::Region{buffers_[-2 - location.block].get(),
                                                static_cast<std::size_t>(location.offset)}
                               : layout.resolve(location, arguments);
  }
  /// Where the workspace of vendors' libraries starts in the scratch memory: after the arena.
  std::size_t workspace_offset() const { return round_up(layout.scratch_bytes(), 256); }

 private:
  /// Their block numbers count down from -2.
  std::vector<std::shared_ptr<const Buffer>> buffers_;
};

/// A partition at one shape, before any code is compiled or any route chosen.
struct Plan {
  Places places;
  std::vector<Step> steps;
};

}  // namespace offramp::gpu
