#pragma once

#include "ir/rewrite.hpp"

// The device-neutral rewrites, each in a file of its name. `simplify` decides their order.

namespace offramp::passes {

/// Computes nodes whose inputs are all constants, unless the result would dwarf them.
ir::Patch fold_constant_node(ir::Builder& builder, const ir::Node& node);

/// Drops views and other moves that change nothing, and merges chains of them.
ir::Patch simplify_movement(ir::Builder& builder, const ir::Node& node);

/// Drops neutral operands and needless broadcasts; turns small powers into products.
ir::Patch simplify_arithmetic(ir::Builder& builder, const ir::Node& node);

/// Leaves a Dequantize right before the product that reads it: transposes weights while they are
/// integers, and recognises integer sums that are then scaled, as in dynamic quantisation.
ir::Patch simplify_quantization(ir::Builder& builder, const ir::Node& node);

/// Recognises GELU, SiLU, Mish and HardSwish as exporters spell them out.
ir::Patch raise_activation(ir::Builder& builder, const ir::Node& node);

/// Recognises layer and RMS normalisation, and takes in the scale and bias that follow.
ir::Patch raise_norm(ir::Builder& builder, const ir::Node& node);

/// PyTorch exports a phase so that an imaginary part of exactly zero gives -pi, where PyTorch
/// itself gives pi. Such files work in ONNX Runtime because its FFT leaves rounding noise in that
/// place, unless the length is a power of two. For those other lengths, this makes zero give pi.
ir::Patch settle_phase(ir::Builder& builder, const ir::Node& node);

/// Recognises scaled dot-product attention, with its scales and masks wherever they stand.
ir::Patch raise_attention(ir::Builder& builder, const ir::Node& node);

/// Takes zero padding before a convolution, and per-channel scales and shifts after it, into it.
/// A convolution that is itself only such a scale and shift is spelled out as them.
ir::Patch fold_into_conv(ir::Builder& builder, const ir::Node& node);

/// Computes the ops between the convolutions of a channels-last model channels-first, where that
/// leaves no more transposes than there were. Returns whether anything changed.
bool sink_transposes(ir::Graph& graph);

/// Leaves one of each set of nodes that compute the same thing. Returns whether any went.
bool merge_equal_nodes(ir::Graph& graph);

}  // namespace offramp::passes
