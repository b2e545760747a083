#pragma once

#include <cstdint>

namespace offramp::onnx {

/// They have 2,048, 256, 512, 1,024, 256 and 512 points. A point has eight levels, or four in iq3.
enum class GgufCodebook : std::uint8_t { Iq1, Iq2Xxs, Iq2Xs, Iq2S, Iq3Xxs, Iq3S };

/// The level at `place` in a point of the codebook. The caller keeps both in range.
int gguf_level(GgufCodebook codebook, int point, int place);

}  // namespace offramp::onnx
