#pragma once

#include "backends/cuda/lowering/lower.hpp"

namespace offramp::cuda {

/// Tensor cores read the channels of 16-bit images in vectors of this many.
inline constexpr std::int64_t channel_vector = 8;

/// Adds channels with zero weights between two convolutions, so that they fill whole vectors.
void pad_channels(ir::Graph& graph, const Settings& settings);

/// Whether a Conv with these weights has one input channel, a few outputs and a small window. The
/// kernel for depthwise convolutions suits it, and padding would only add work.
bool filters_one_channel(const Shape& weights);

}  // namespace offramp::cuda
