#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "toolkits/gpu/loop_ir/print.hpp"

// Kernels for the portable GPU interfaces, as plain data. Making these needs no driver.
//
// Their text is in what GLSL and OpenCL C have in common, plus these names, which each back end's
// prelude defines:
//
//     int64_t uint64_t uvec2 uvec4 vec4    types; UVEC2(...) and UVEC4(...) make vectors
//     AS(type, x)                          a conversion between scalars
//     FLOAT_BITS DOUBLE_BITS               the same bits as an unsigned integer
//     FLOAT_FROM_BITS DOUBLE_FROM_BITS VEC4_FROM_BITS
//     low_half high_half pack_halves       float16s in a uint
//     LOAD_n(buffer, index, size)          n = 1, 2, 4, 8 or 16 bytes from byte `index * size` on
//     STORE_n(buffer, index, size, bits)
//     THREAD WORKGROUP BARRIER UNROLL
//     TEAM_BARRIER                         a BARRIER for buffers too
//     RAISE(kind, found, limit)            fills in the FaultReport in the buffer `faults`
//     multiply_high divide MULTIPLY_ADD
//     real_NAME                            NAME is a function of C's <math.h>
//     SHUFFLE_XOR SUBGROUP MATRIX_...      only where `Capabilities` offers them

namespace offramp::shader {

using gpu::View;

/// The product that one subgroup can make of float16 factors, with float32 sums.
struct MatrixShape {
  int rows;
  int columns;
  int depth;
};

enum class Float64Support : std::uint8_t { None, Arithmetic, Functions };

/// What code generation needs to know of a GPU.
struct Capabilities {
  gpu::Hardware hardware = {};
  int max_threads = 256;
  int shared_bytes = 32768;
  /// Whether the threads of a subgroup can exchange values.
  bool shuffles = false;
  /// Whether float32 arithmetic is sure to. See denormals.hpp.
  bool keeps_denormals = true;
  std::optional<MatrixShape> matrices = {};
  Float64Support float64 = Float64Support::None;
  /// Whether single elements of one byte, and of two, can be loaded and stored.
  bool bytes = true;
  bool shorts = true;
  std::size_t max_buffer_bytes = SIZE_MAX;
  /// False for a software driver, on which nothing is worth timing.
  bool is_hardware = true;
};

/// The code of one kernel. The back end writes the function around it.
struct Shader {
  std::string body;
  /// Arrays that a workgroup shares, each declared like "float sums[64]".
  std::vector<std::string> shared;
  /// The names of its parameters. Scalars are of type int.
  std::vector<std::string> buffers;
  std::vector<std::string> scalars;
  int threads = 1;

  bool uses_subgroups() const;
  bool uses_matrices() const;
  /// Equal only for equal shaders.
  std::string key() const;
};

/// The memory behind one of a shader's buffers.
struct Binding {
  device::Location location;
  /// The bytes that the kernel may touch, counted from the location.
  std::int64_t first;
  std::int64_t end;
  bool is_written;
};

struct Launch {
  Shader shader;
  /// One for each of the shader's buffers but `faults`.
  std::vector<Binding> bindings;
  /// One for each of its scalars but `site`.
  std::vector<std::int32_t> scalars;
  std::int64_t workgroups = 1;
  /// Roughly how much arithmetic it does.
  double operations = 0;
  /// Whether the shader ends its parameters with `faults` and `site`.
  bool checks_data = false;
  /// The launches before this one, if a route has several. They check no data.
  std::vector<Launch> earlier;

  void add_buffer(std::string name, const gpu::Access& access);
  void add_scalar(std::string name, std::int64_t value);
  /// Adds the scalars `prefix`0, `prefix`1, ...
  void add_sizes(const std::string& prefix, const std::vector<std::int64_t>& sizes);
  /// Adds what a printed body needs, as the last parameters. Throws a CompileError if the kernel's
  /// indices do not fit 32 bits.
  void finish(const gpu::Kernel& kernel, const gpu::Body& body);
};

/// A generated kernel as a launch of its own.
Launch loop_launch(const gpu::Kernel& kernel, const gpu::Schedule& schedule,
                   const Capabilities& capabilities, bool bake_sizes);

}  // namespace offramp::shader
