#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "toolkits/gpu/lower/window.hpp"

// Everything that the GPU is asked to do, as plain data. Making these needs no driver.

namespace offramp::cuda {

using device::Location;
using device::View;

struct Argument {
  enum class Kind : std::uint8_t {
    Bytes,
    Pointer,
    /// The stream's FaultRecord.
    Faults,
    /// The number under which a fault names this step.
    FaultSite,
  };

  Kind kind;
  Location location = {};
  std::string bytes = {};

  static Argument pointer(Location location) { return {Kind::Pointer, location}; }
  template <class T>
  static Argument of(const T& value) {
    return {Kind::Bytes, {}, std::string(reinterpret_cast<const char*>(&value), sizeof value)};
  }
};

/// A launch of the function `kernel` in `source`.
struct KernelCall {
  std::string source;
  std::vector<Argument> arguments;
  std::int64_t blocks = 1;
  int threads = 1;
  int shared_bytes = 0;
  /// The grid's second dimension, all of which is one cluster.
  int cluster = 1;
};

/// What the libraries do to a result before they store it. Their ReLU is not used, because some of
/// their kernels turn NaN into zero.
struct LibraryEpilogue {
  /// One value per output channel, of the result's type.
  std::optional<Location> bias = {};
  /// Laid out as the result is.
  std::optional<Location> residual = {};
};

/// A batch of matrices whose rows, or else whose columns, are contiguous.
struct Matrices {
  Location location;
  bool row_major = true;
  /// From one contiguous line to the next.
  std::int64_t line_stride = 0;
  std::int64_t batch_stride = 0;
};

/// cuBLASLt: [batch, rows, depth] times [batch, depth, columns], into dense memory.
struct BlasCall {
  DType dtype;
  bool tf32;
  std::int64_t batch;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  Matrices a;
  Matrices b;
  View out = {};
  LibraryEpilogue epilogue = {};
};

/// cuDNN: a 2-D or 3-D convolution of dense, channels-last tensors of one type.
struct DnnCall {
  bool tf32;
  bool transposed;
  gpu::Window window;
  View x;
  View weights;
  View out = {};
  LibraryEpilogue epilogue = {};
};

using Call = std::variant<KernelCall, BlasCall, DnnCall>;

/// Everything about a call except where its tensors lie.
std::string signature(const Call& call);

/// The largest power of two, up to 16, that divides the address in bytes.
int alignment_of(Location location);

}  // namespace offramp::cuda
