#include "backends/opencl/driver/api.hpp"

#include <algorithm>

#include "support/fail.hpp"

namespace offramp::opencl {
namespace {

/// The workgroups of loop kernels have at least this many threads.
constexpr std::size_t least_threads = 128;
/// Drivers promise no more for a kernel that uses many registers, whatever the device allows.
constexpr std::size_t most_threads = 256;

std::string describe(cl_int status) {
  switch (status) {
    case CL_OUT_OF_HOST_MEMORY: return "the host is out of memory";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: return "the device is out of memory";
    case CL_OUT_OF_RESOURCES: return "the device is out of resources, or was lost";
    case CL_DEVICE_NOT_AVAILABLE:
    case CL_INVALID_COMMAND_QUEUE:
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: return "the device was lost";
    default: return fmt::format("error {}", status);
  }
}

template <class T>
T number_of(cl_device_id device, cl_device_info name) {
  T value{};
  check(clGetDeviceInfo(device, name, sizeof value, &value, nullptr), "describe a device");
  return value;
}

/// Calls one of OpenCL's functions that list handles; empty if it fails.
template <class Handle, class Function, class... Arguments>
std::vector<Handle> list(Function function, Arguments... arguments) {
  cl_uint count = 0;
  if (function(arguments..., 0, nullptr, &count) != CL_SUCCESS || count == 0) {
    return {};
  }
  std::vector<Handle> handles(count);
  check(function(arguments..., count, handles.data(), nullptr), "list the devices");
  return handles;
}

shader::Capabilities capabilities_of(cl_device_id device) {
  const std::string extensions = text_of(clGetDeviceInfo, device, CL_DEVICE_EXTENSIONS) + " ";
  const auto has = [&](const std::string& name) {
    return extensions.find(name + " ") != std::string::npos;
  };
  shader::Capabilities it;
  it.is_hardware = (number_of<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) == 0;
  const auto threads = number_of<std::size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
  it.max_threads = it.hardware.max_group = threads >= most_threads ? most_threads : least_threads;
  it.hardware.cores =
      it.is_hardware ? static_cast<int>(number_of<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS))
                     : 1;
  it.shared_bytes = static_cast<int>(
      std::min<cl_ulong>(number_of<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE), INT32_MAX));
  it.keeps_denormals =
      (number_of<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_DENORM) != 0;
  it.float64 =
      has("cl_khr_fp64") ? shader::Float64Support::Functions : shader::Float64Support::None;
  it.max_buffer_bytes = number_of<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  return it;
}

/// Throws a DeviceError if the device lacks something that every kernel needs.
Adapter examine(cl_platform_id platform, cl_device_id device) {
  const auto text = [&](cl_device_info name) { return text_of(clGetDeviceInfo, device, name); };
  const std::string name = text(CL_DEVICE_NAME);
  if (const std::string version = text(CL_DEVICE_OPENCL_C_VERSION); version < "OpenCL C 1.2") {
    fail<DeviceError>("{} has {}, and 1.2 is needed", name, version);
  }
  const bool has_int64 = text(CL_DEVICE_PROFILE) == "FULL_PROFILE" ||
                         text(CL_DEVICE_EXTENSIONS).find("cles_khr_int64") != std::string::npos;
  if (!has_int64 || number_of<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE ||
      number_of<cl_bool>(device, CL_DEVICE_ENDIAN_LITTLE) == CL_FALSE ||
      number_of<std::size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE) < least_threads) {
    fail<DeviceError>("{} lacks a compiler, little-endian 64-bit integers, or workgroups of {}",
                      name, least_threads);
  }
  const auto floats = number_of<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG);
  return {device,
          name,
          text_of(clGetPlatformInfo, platform, CL_PLATFORM_NAME) + " " + text(CL_DRIVER_VERSION),
          (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
          number_of<std::size_t>(device, CL_DEVICE_MAX_PARAMETER_SIZE),
          capabilities_of(device)};
}

std::vector<Adapter> find_adapters() {
  const std::vector<cl_platform_id> platforms = list<cl_platform_id>(clGetPlatformIDs);
  if (platforms.empty()) {
    fail<DeviceError>("no OpenCL driver is installed");
  }
  std::vector<Adapter> usable;
  std::vector<std::string> reasons;
  for (cl_platform_id platform : platforms) {
    for (cl_device_id device : list<cl_device_id>(clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      try {
        usable.push_back(examine(platform, device));
      } catch (const DeviceError& error) {
        reasons.emplace_back(error.what());
      }
    }
  }
  if (usable.empty()) {
    throw DeviceError(reasons.empty() ? "OpenCL finds no device" : join(reasons, "; "));
  }
  std::ranges::stable_partition(usable,
                                [](const Adapter& it) { return it.capabilities.is_hardware; });
  return usable;
}

}  // namespace

const SharedLibrary& loader() {
  static const auto* const library = new SharedLibrary(
      {"libOpenCL.so.1"}, "no OpenCL loader is installed: apt install ocl-icd-libopencl1");
  return *library;
}

void check(cl_int status, std::string_view action) {
  if (status != CL_SUCCESS) {
    fail<DeviceError>("OpenCL failed to {}: {}", action, describe(status));
  }
}

const std::vector<Adapter>& adapters() {
  // Never destroyed, because a device may close while the process exits.
  static const auto* const found = new std::vector(find_adapters());
  return *found;
}

}  // namespace offramp::opencl
