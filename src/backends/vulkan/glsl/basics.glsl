// The names that toolkits/gpu/shader/launch.hpp lists, but for the functions of maths.glsl. The
// HAS_ macros say what the device has and the kernel may use.

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#if HAS_SHUFFLES
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_EXT_shader_subgroup_extended_types_int64 : require
#endif
#if HAS_MATRICES || HAS_ROUNDING_CONTROL
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#if HAS_MATRICES
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_cooperative_matrix : require
#endif
#extension GL_EXT_spirv_intrinsics : require
#if HAS_ROUNDING_CONTROL
// RoundingModeRTE for float16.
spirv_execution_mode(capabilities = [4467], 4462, 16);
#endif
#if HAS_NAN_CONTROL
// SignedZeroInfNanPreserve for float32, without which a driver may assume that there are none.
spirv_execution_mode(capabilities = [4466], 4461, 32);
#endif

// GLSL reserves this word.
#define active is_active

#define AS(T, x) T(x)
#define UVEC2 uvec2
#define UVEC4 uvec4
#define FLOAT_BITS floatBitsToUint
#define FLOAT_FROM_BITS uintBitsToFloat
#define VEC4_FROM_BITS uintBitsToFloat
#define DOUBLE_BITS doubleBitsToUint64
#define DOUBLE_FROM_BITS uint64BitsToDouble
#define MULTIPLY_ADD fma
#define BARRIER barrier()
#define TEAM_BARRIER groupMemoryBarrier(); barrier()
#define WORKGROUP int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x)

// Unrolling keeps arrays in a GPU's registers. A software driver would only compile for longer.
#if IS_HARDWARE
#define UNROLL [[unroll]]
#else
#define UNROLL [[dont_unroll]]
#endif

#if HAS_SHUFFLES
#define SUBGROUP int(gl_SubgroupID)
#define THREAD int(gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID)
#define SHUFFLE_XOR subgroupShuffleXor
#else
#define THREAD int(gl_LocalInvocationIndex)
#endif

float low_half(uint bits) { return unpackHalf2x16(bits).x; }
float high_half(uint bits) { return unpackHalf2x16(bits).y; }

// packHalf2x16 may round any way, and on AMD's GPUs it truncates.
#if HAS_ROUNDING_CONTROL
uint pack_halves(float low, float high) { return packFloat2x16(f16vec2(low, high)); }
#else
uint half_bits(float x) {
  const uint bits = floatBitsToUint(x);
  const uint size = bits & 0x7fffffffu;
  const uint normal = min((size - 0x38000000u + 0xfffu + ((size >> 13) & 1u)) >> 13, 0x7c00u);
  const uint small = uint(roundEven(uintBitsToFloat(min(size, 0x38800000u)) * 16777216.0));
  return ((bits >> 16) & 0x8000u) |
         (size > 0x7f800000u ? 0x7e00u : size < 0x38800000u ? small : normal);
}
uint pack_halves(float low, float high) { return half_bits(low) | (half_bits(high) << 16); }
#endif

int multiply_high(int a, int b) {
  uint high;
  uint low;
  umulExtended(uint(a), uint(b), high, low);
  return int(high);
}

// Without this, a thread need never see what another has stored, whatever the barriers.
#if HAS_TEAMS
#define VISIBILITY coherent
#else
#define VISIBILITY
#endif

// Buffers are device addresses, so a kernel binds no descriptors.
#define ADDRESS(base, index, size) (base + uint64_t(int64_t(index) * size))
#define DEFINE_POINTER(Name, T, bytes) \
  layout(buffer_reference, std430, buffer_reference_align = bytes) VISIBILITY buffer Name { T bits; }

#if HAS_BYTES
DEFINE_POINTER(Pointer1, uint8_t, 1);
#define LOAD_1(base, index, size) uint(Pointer1(ADDRESS(base, index, size)).bits)
#define STORE_1(base, index, size, value) Pointer1(ADDRESS(base, index, size)).bits = uint8_t(value)
#endif
#if HAS_SHORTS
DEFINE_POINTER(Pointer2, uint16_t, 2);
#define LOAD_2(base, index, size) uint(Pointer2(ADDRESS(base, index, size)).bits)
#define STORE_2(base, index, size, value) Pointer2(ADDRESS(base, index, size)).bits = uint16_t(value)
#endif
DEFINE_POINTER(Pointer4, uint, 4);
DEFINE_POINTER(Pointer8, uvec2, 8);
DEFINE_POINTER(Pointer16, uvec4, 16);
#define LOAD_4(base, index, size) Pointer4(ADDRESS(base, index, size)).bits
#define LOAD_8(base, index, size) Pointer8(ADDRESS(base, index, size)).bits
#define LOAD_16(base, index, size) Pointer16(ADDRESS(base, index, size)).bits
#define STORE_4(base, index, size, value) LOAD_4(base, index, size) = value
#define STORE_8(base, index, size, value) LOAD_8(base, index, size) = value
#define STORE_16(base, index, size, value) LOAD_16(base, index, size) = value

layout(buffer_reference, std430, buffer_reference_align = 8) buffer FaultReport {
  int kind;
  int site;
  int64_t found;
  int64_t limit;
};

void raise(FaultReport report, int site, int kind, int64_t found, int64_t limit) {
  if (atomicCompSwap(report.kind, 0, kind) == 0) {
    report.site = site;
    report.found = found;
    report.limit = limit;
  }
}
#define RAISE(kind, found, limit) raise(FaultReport(faults), site, kind, found, limit)

#if HAS_MATRICES
#define MATRIX(T, rows, columns, use) coopmat<T, gl_ScopeSubgroup, rows, columns, use>
#define MATRIX_LEFT MATRIX(float16_t, MATRIX_ROWS, MATRIX_DEPTH, gl_MatrixUseA)
#define MATRIX_RIGHT MATRIX(float16_t, MATRIX_DEPTH, MATRIX_COLUMNS, gl_MatrixUseB)
#define MATRIX_SUMS MATRIX(float, MATRIX_ROWS, MATRIX_COLUMNS, gl_MatrixUseAccumulator)
#define MATRIX_MULTIPLY_ADD coopMatMulAdd
#define MATRIX_LOAD_ROWS(m, array, start, pitch) \
  coopMatLoad(m, array, start, pitch, gl_CooperativeMatrixLayoutRowMajor)
#define MATRIX_LOAD_COLUMNS(m, array, start, pitch) \
  coopMatLoad(m, array, start, pitch, gl_CooperativeMatrixLayoutColumnMajor)
#define MATRIX_STORE_ROWS(m, array, start, pitch) \
  coopMatStore(m, array, start, pitch, gl_CooperativeMatrixLayoutRowMajor)
#endif
