#pragma once

#include <deque>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "backends/cpu/engine/panels.hpp"
#include "backends/cpu/engine/planner.hpp"

namespace offramp::cpu {

/// How to see a tensor as matrices, and how to pack them.
struct Arrangement {
  PanelLayout layout;
  SourceStrides strides;
  /// Where each matrix starts in the tensor, in elements.
  std::vector<Index> offsets;

  friend bool operator==(const Arrangement&, const Arrangement&) = default;
};

/// The offset of each element of `shape`, in row-major order.
std::vector<Index> all_offsets(const Shape& shape, const Strides& strides);

/// An op's rule for its right-hand operand.
struct Arranger {
  std::function<Arrangement(const Shape&, const Strides&)> arrange;
  /// Whether the rule holds only for row-major tensors.
  bool needs_dense = false;
  /// Whether only `multiply` reads the result, which may then be held in 16 bits.
  bool may_narrow = false;
};

struct Narrowing {
  /// Whether weights that the file has in 16 bits may stay so.
  bool to_halves;
  /// Whether any may be rounded to pairs of bfloat16.
  bool to_pairs;
};

/// The packed constants of one partition. They share one block, in the order of their use, so that
/// they lie on huge pages and prefetching past one layer's end brings in the next.
class WeightStore {
 public:
  struct Entry {
    /// Dropped once packed.
    Tensor source;
    Arrangement arrangement;
    const float* packed = nullptr;
  };

  /// The entry stays where it is, and is shared by all who arrange one tensor alike.
  const Entry& add(const Tensor& constant, const Arranger& arranger, Narrowing allowed);
  /// For weights of other types, which `pack` writes into `bytes` of aligned memory.
  using Packer = std::function<void(Team& team, std::byte* memory)>;
  void add_packer(Index bytes, Packer pack) { packers_.emplace_back(bytes, std::move(pack)); }
  /// Packs every entry, and lets go of each source as soon as it is packed.
  void pack(Team& team);

 private:
  std::deque<Entry> entries_;
  std::vector<std::pair<Index, Packer>> packers_;
  /// By buffer and offset: asking for an address would read every weight before any is packed.
  std::map<std::pair<const Buffer*, Index>, std::vector<const Entry*>> by_source_;
  std::shared_ptr<Buffer> memory_;
};

/// Packed matrices, at one shape.
struct Panels {
  PanelLayout layout;
  const float* constant = nullptr;
  Location scratch = {};

  const float* data(const Frame& frame) const {
    return constant != nullptr ? constant : frame.at(scratch);
  }
  const std::byte* matrix(const Frame& frame, Index i) const {
    return reinterpret_cast<const std::byte*>(data(frame)) + layout.bytes(i * layout.matrix_size());
  }
};

/// The right-hand operand of an op: packed at load if it is a constant, otherwise in every run.
class Weights {
 public:
  explicit Weights(const WeightStore::Entry& constant) : constant_(&constant) {}
  explicit Weights(Arranger arranger) : arranger_(std::move(arranger)) {}

  /// `value` is the node's input, which is absent for a constant.
  Panels plan(Planner& planner, ir::ValueId value) const;

 private:
  const WeightStore::Entry* constant_ = nullptr;
  Arranger arranger_;
};

}  // namespace offramp::cpu
