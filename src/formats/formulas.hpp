#pragma once

#include "ir/ops/pad.hpp"
#include "ir/ops/views.hpp"
#include "ir/ops/window.hpp"
#include "ir/wire.hpp"

// Ops that several formats have, spelled out in core ops. Images are channels-first.

namespace offramp::formats {

using ir::Wire;
using ir::Wires;

/// The elements of an integer tensor as sizes; they may be negative. Throws `ir::NotYetKnown` if
/// their number is open or large.
Dims dims_of(Wire value);
/// The same for a tensor of one element.
Dim dim_of(Wire value);
/// The NumPy broadcast of two shapes.
Dims broadcast_shapes(const ir::Builder& builder, const Dims& a, const Dims& b);

/// Narrows one axis of `slice`, which is whole so far. Negative bounds count from the end, and all
/// are clamped. A backward slice that starts before the first element is empty if
/// `may_start_outside`, as in Python, and otherwise starts at that element, as in ONNX.
void slice_axis(ir::Slice& slice, int axis, const Dim& start, const Dim& end, std::int64_t step,
                bool may_start_outside = false);
/// Negative amounts crop. `fill` may be absent.
Wire pad_or_crop(Wire x, ir::PadMode mode, const Dims& before, const Dims& after, Wire fill);
Wires split(Wire x, int axis, const Dims& lengths);
Wire tile(Wire x, const Dims& repeats);

/// `is_depth_last` says that the channels count the places in a block, and within each the depth.
Wire depth_to_space(Wire x, const Dim& block, bool is_depth_last);
Wire space_to_depth(Wire x, const Dim& block, bool is_depth_last);

/// The padding, on both sides together, that gives an output for every stride of `size`.
Dim same_padding(const ir::Window& window, int axis, const Dim& size);
/// Divides by `(bias + alpha * m) ^ beta`, where `m` is the mean square over `size` channels.
Wire normalize_across_channels(Wire x, std::int64_t size, double alpha, double beta, double bias);

/// Reverses the first steps of each sample. The lengths are Int64.
Wire reverse_sequences(Wire x, Wire lengths, std::int64_t time_axis, std::int64_t batch_axis);
Wire range(Wire start, Wire limit, Wire delta);
/// Turns uniform Float64 `draws` [N, samples] into classes, by the `logits` [N, classes].
Wire draw_classes(Wire logits, Wire draws, DType dtype);

}  // namespace offramp::formats
