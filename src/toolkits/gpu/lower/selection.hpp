#pragma once

#include <functional>

#include "ir/ops/reduce.hpp"
#include "toolkits/gpu/lower/site.hpp"

namespace offramp::gpu {

/// Numbers the chosen elements of rows, in order. First their blocks are counted. From the running
/// sums of those counts, each chosen element then finds its place.
struct Selection {
  /// An index has the row's coordinates, if any, and then the position in it. Nothing may be read
  /// unless `exists` holds, which may be absent.
  std::function<Scalar(Kernel&, const Index&, Scalar exists)> is_chosen;
  std::int64_t length;

  std::int64_t blocks() const;
  /// Fills [rows..., blocks].
  Kernel count_kernel(const View& counts) const;
  /// The number of chosen elements before this one, if it is chosen itself.
  Scalar place(Kernel& kernel, const View& ends, const Index& index, Scalar chosen) const;
};

/// Appends the steps of a running sum or product.
void scan(Site& site, const ir::Cumulative& op, View from, const View& result);

}  // namespace offramp::gpu
