#include "backends/opencl/driver/source.hpp"

#include "support/format.hpp"
#include "toolkits/gpu/shader/dialect.hpp"

namespace offramp::opencl {
namespace {

/// The names that toolkits/gpu/shader/launch.hpp lists.
constexpr const char* basics = R"(
#define int64_t long
#define uint64_t ulong
#define uvec2 uint2
#define uvec4 uint4
#define vec4 float4

#define AS(T, x) ((T)(x))
#define UVEC2(a, b) ((uint2)(a, b))
#define UVEC4(a, b, c, d) ((uint4)(a, b, c, d))
#define FLOAT_BITS(x) as_uint(x)
#define FLOAT_FROM_BITS(x) as_float(x)
#define VEC4_FROM_BITS(x) as_float4(x)
#define DOUBLE_BITS(x) as_ulong(x)
#define DOUBLE_FROM_BITS(x) as_double(x)
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define TEAM_BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define THREAD ((int)get_local_id(0))
#define WORKGROUP ((int)get_group_id(0))

#define divide(a, b) ((a) / (b))
#define multiply_high(a, b) ((int)mul_hi((uint)(a), (uint)(b)))

// These conversions need no extension.
float low_half(uint bits) {
  const ushort low = (ushort)bits;
  return vload_half(0, (const half*)&low);
}
float high_half(uint bits) { return low_half(bits >> 16); }
uint half_bits(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (half*)&bits);
  return bits;
}
uint pack_halves(float low, float high) { return half_bits(low) | half_bits(high) << 16; }

#define AT(T, base, index, size) (*(__global T*)(base + (long)(index) * size))
#define LOAD_1(base, index, size) ((uint)AT(uchar, base, index, size))
#define LOAD_2(base, index, size) ((uint)AT(ushort, base, index, size))
#define LOAD_4(base, index, size) AT(uint, base, index, size)
#define LOAD_8(base, index, size) AT(uint2, base, index, size)
#define LOAD_16(base, index, size) AT(uint4, base, index, size)
#define STORE_1(base, index, size, bits) AT(uchar, base, index, size) = (uchar)(bits)
#define STORE_2(base, index, size, bits) AT(ushort, base, index, size) = (ushort)(bits)
#define STORE_4(base, index, size, bits) AT(uint, base, index, size) = (bits)
#define STORE_8(base, index, size, bits) AT(uint2, base, index, size) = (bits)
#define STORE_16(base, index, size, bits) AT(uint4, base, index, size) = (bits)

void raise_fault(__global uchar* report, int site, int kind, long found, long limit) {
  if (atomic_cmpxchg((volatile __global int*)report, 0, kind) == 0) {
    AT(int, report, 1, 4) = site;
    AT(long, report, 1, 8) = found;
    AT(long, report, 2, 8) = limit;
  }
}
#define RAISE(kind, found, limit) raise_fault(faults, site, kind, found, limit)
)";

}  // namespace

std::string prelude(const shader::Capabilities& capabilities) {
  std::string text = basics;
  // Unrolling keeps arrays in a GPU's registers. A software driver would only compile for longer.
  text += capabilities.is_hardware ? "#define UNROLL _Pragma(\"unroll\")\n" : "#define UNROLL\n";
  if (capabilities.float64 != shader::Float64Support::None) {
    text += "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
  }
  for (const char* name :
       {"fabs", "rint", "exp",  "log",  "log1p", "pow",  "fmod", "erf",   "sin",   "cos",
        "tan",  "asin", "acos", "atan", "sinh",  "cosh", "tanh", "asinh", "acosh", "atanh"}) {
    text += fmt::format("#define real_{0} {0}\n", name);
  }
  return text + shader::Dialect::library(capabilities);
}

std::string to_opencl_c(const shader::Shader& shader, const std::string& name) {
  std::vector<std::string> parameters;
  std::string locals;
  for (const std::string& buffer : shader.buffers) {
    parameters.push_back(fmt::format("__global uchar* {0}, long {0}_offset", buffer));
    locals += fmt::format("  {0} += {0}_offset;\n", buffer);
  }
  for (const std::string& scalar : shader.scalars) {
    parameters.push_back("int " + scalar);
  }
  for (const std::string& array : shader.shared) {
    locals += fmt::format("  __local {};\n", array);
  }
  return fmt::format(
      "\n__kernel __attribute__((reqd_work_group_size({}, 1, 1)))\nvoid {}({}) {{\n{}{}}}\n",
      shader.threads, name, join(parameters), locals, shader.body);
}

}  // namespace offramp::opencl
