#include "backends/cuda/nvidia/nvrtc.hpp"

#include <nvrtc.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "backends/cuda/codegen/architecture.hpp"
#include "backends/cuda/nvidia/driver.hpp"
#include "device/device.hpp"
#include "support/fail.hpp"

namespace offramp::cuda {
namespace {

struct Header {
  const char* name;
  const char* text;
};

constexpr Header device_headers[] = {
#include "device_headers.inc"
};

struct Nvrtc {
  SharedLibrary library = open_toolkit_library("libnvrtc", "NVRTC");

  OFFRAMP_LIBRARY_FUNCTION(nvrtcCompileProgram);
  OFFRAMP_LIBRARY_FUNCTION(nvrtcCreateProgram);
  OFFRAMP_LIBRARY_FUNCTION(nvrtcDestroyProgram);
  OFFRAMP_LIBRARY_FUNCTION(nvrtcGetCUBIN);
  OFFRAMP_LIBRARY_FUNCTION(nvrtcGetCUBINSize);
  OFFRAMP_LIBRARY_FUNCTION(nvrtcGetErrorString);
  OFFRAMP_LIBRARY_FUNCTION(nvrtcGetNumSupportedArchs);
  OFFRAMP_LIBRARY_FUNCTION(nvrtcGetPTX);
  OFFRAMP_LIBRARY_FUNCTION(nvrtcGetPTXSize);
  OFFRAMP_LIBRARY_FUNCTION(nvrtcGetProgramLog);
  OFFRAMP_LIBRARY_FUNCTION(nvrtcGetProgramLogSize);
  OFFRAMP_LIBRARY_FUNCTION(nvrtcGetSupportedArchs);
  OFFRAMP_LIBRARY_FUNCTION(nvrtcVersion);
};

/// NVRTC opens its built-ins by name alone, which finds no copy in a pip package.
Nvrtc load_nvrtc() {
  Nvrtc loaded;
  int major = 0;
  int minor = 0;
  loaded.nvrtcVersion(&major, &minor);
  std::string unused;
  SharedLibrary::try_open(
      file_of_code(reinterpret_cast<const void*>(loaded.nvrtcVersion))
          .replace_filename(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor)),
      SharedLibrary::Binding::Lazy, unused);
  return loaded;
}

const Nvrtc& nvrtc() {
  static const Nvrtc loaded = load_nvrtc();
  return loaded;
}

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) {
    fail<device::CompileError>("NVRTC failed: {}", nvrtc().nvrtcGetErrorString(result));
  }
}

struct DestroyProgram {
  void operator()(nvrtcProgram program) const { nvrtc().nvrtcDestroyProgram(&program); }
};
using Program = std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, DestroyProgram>;

Program create_program(const std::string& source) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : device_headers) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  check(nvrtc().nvrtcCreateProgram(&program, source.c_str(), "kernel.cu",
                                   static_cast<int>(names.size()), texts.data(), names.data()));
  return Program(program);
}

template <class GetSize, class Get>
std::string read(const Program& program, GetSize get_size, Get get) {
  std::size_t size = 0;
  check(get_size(program.get(), &size));
  std::string bytes(size, '\0');
  check(get(program.get(), bytes.data()));
  return bytes;
}

/// The newest architecture that NVRTC knows and whose PTX the GPU can run.
int nearest_known(int architecture) {
  int count = 0;
  check(nvrtc().nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check(nvrtc().nvrtcGetSupportedArchs(known.data()));
  std::erase_if(known, [&](int it) { return it > architecture; });
  if (known.empty()) {
    fail<device::CompileError>(
        "this NVRTC no longer supports compute capability {}.{}; that of CUDA 12 may",
        architecture / 10, architecture % 10);
  }
  return std::ranges::max(known);
}

}  // namespace

int nvrtc_version() {
  int major = 0;
  int minor = 0;
  check(nvrtc().nvrtcVersion(&major, &minor));
  return (major * 1000) + (minor * 10);
}

std::string compile_kernel(const std::string& source, int architecture) {
  const int target = nearest_known(architecture);
  const bool is_native = target == architecture;
  const std::string target_option =
      fmt::format("-arch={}_{}{}", is_native ? "sm" : "compute", target,
                  Architecture{architecture}.has_warpgroups() ? "a" : "");
  std::vector<const char*> options = {target_option.c_str(), "-std=c++17", "-default-device", "-w"};
  if (nvrtc_version() >= 12040) {
    options.push_back("-minimal");  // Leaves out built-ins that take long to parse.
  }
  const Program program = create_program(source);
  const Nvrtc& api = nvrtc();
  if (api.nvrtcCompileProgram(program.get(), static_cast<int>(options.size()), options.data()) !=
      NVRTC_SUCCESS) {
    fail<device::CompileError>(
        "NVRTC could not compile a kernel: {}",
        read(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog).c_str());
  }
  return is_native ? read(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN)
                   : read(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX);
}

const std::string& probe_kernel(int architecture) {
  static std::mutex mutex;
  static auto* const images = new std::map<int, std::string>;
  const std::scoped_lock lock(mutex);
  std::string& image = (*images)[architecture];
  if (image.empty()) {
    image = compile_kernel("extern \"C\" __global__ void kernel() {}", architecture);
  }
  return image;
}

std::string compiler_signature(int architecture) {
  std::string text = fmt::format("NVRTC {} for {}\n", nvrtc_version(), architecture);
  for (const Header& header : device_headers) {
    text += header.text;
  }
  return text;
}

}  // namespace offramp::cuda
