#include "backends/vulkan/driver/compiler.hpp"

#include <shaderc/shaderc.h>

#include <cstdlib>
#include <memory>

#include "device/device.hpp"
#include "platform/shared_library.hpp"
#include "support/fail.hpp"
#include "support/hash.hpp"

#ifdef OFFRAMP_BUILT_IN_SHADERC
#define OFFRAMP_BUILT_IN(name) (&::name)
#else
#define OFFRAMP_BUILT_IN(name) nullptr
#endif

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a declared name.
#define OFFRAMP_SHADERC_FUNCTION(name) \
  decltype(&::name) name = find<decltype(&::name)>(#name, OFFRAMP_BUILT_IN(name))
// NOLINTEND(bugprone-macro-parentheses)

namespace offramp::vulkan {
namespace {

class Shaderc final : public Compiler {
 public:
  /// Without a library, this is the copy that is linked in.
  explicit Shaderc(std::optional<SharedLibrary> library) : library_(std::move(library)) {
    shaderc_compile_options_set_target_env(options_, shaderc_target_env_vulkan,
                                           shaderc_env_version_vulkan_1_2);
    // shaderc tells no version, but what it makes begins with its generator's.
    const Fingerprint empty = fingerprint(compile("#version 460\nvoid main() {}"));
    signature_ = fmt::format("shaderc {:x}", empty.low);
    try {
      compile("#version 460\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}");
    } catch (const device::CompileError&) {
      has_matrices_ = false;
    }
  }

  std::string compile(const std::string& glsl) const override {
    const std::unique_ptr<shaderc_compilation_result, void (*)(shaderc_compilation_result_t)>
        result(shaderc_compile_into_spv(compiler_, glsl.data(), glsl.size(), shaderc_compute_shader,
                                        "kernel", "main", options_),
               shaderc_result_release);
    if (!result) {
      fail<device::CompileError>("shaderc ran out of memory");
    }
    if (shaderc_result_get_compilation_status(result.get()) != shaderc_compilation_status_success) {
      fail<device::CompileError>("shaderc: {}", shaderc_result_get_error_message(result.get()));
    }
    return {shaderc_result_get_bytes(result.get()), shaderc_result_get_length(result.get())};
  }

  bool has_matrices() const override { return has_matrices_; }
  const std::string& signature() const override { return signature_; }

 private:
  template <class Function>
  Function find(const char* name, Function built_in) const {
    const Function found =
        library_ ? reinterpret_cast<Function>(library_->try_find(name)) : built_in;
    if (found == nullptr) {
      fail<DeviceError>("the shader compiler is missing: expected libshaderc.so.1 with {}", name);
    }
    return found;
  }

  std::optional<SharedLibrary> library_;
  OFFRAMP_SHADERC_FUNCTION(shaderc_compiler_initialize);
  OFFRAMP_SHADERC_FUNCTION(shaderc_compile_options_initialize);
  OFFRAMP_SHADERC_FUNCTION(shaderc_compile_options_set_target_env);
  OFFRAMP_SHADERC_FUNCTION(shaderc_compile_into_spv);
  OFFRAMP_SHADERC_FUNCTION(shaderc_result_get_compilation_status);
  OFFRAMP_SHADERC_FUNCTION(shaderc_result_get_error_message);
  OFFRAMP_SHADERC_FUNCTION(shaderc_result_get_bytes);
  OFFRAMP_SHADERC_FUNCTION(shaderc_result_get_length);
  OFFRAMP_SHADERC_FUNCTION(shaderc_result_release);

  shaderc_compiler_t compiler_ = shaderc_compiler_initialize();
  shaderc_compile_options_t options_ = shaderc_compile_options_initialize();
  std::string signature_;
  bool has_matrices_ = true;
};

/// The library that the user names. Otherwise the copy that is linked in, unless that lacks
/// cooperative matrices and the system has another. Compilers are never destroyed.
const Compiler* choose_compiler() {
  std::string error;
  const auto open = [&](const char* path) {
    return SharedLibrary::try_open(path, SharedLibrary::Binding::Now, error);
  };
  if (const char* path = secure_getenv("OFFRAMP_SHADERC"); path != nullptr && *path != '\0') {
    const auto library = open(path);
    if (!library) {
      fail<DeviceError>("the library that OFFRAMP_SHADERC names does not load: {}", error);
    }
    return new Shaderc(library);
  }
#ifdef OFFRAMP_BUILT_IN_SHADERC
  static const Compiler* const built_in = new Shaderc(std::nullopt);
  if (built_in->has_matrices()) {
    return built_in;
  }
#endif
  for (const char* name : {"libshaderc_shared.so.1", "libshaderc.so.1"}) {
    if (const auto library = open(name)) {
      return new Shaderc(library);
    }
  }
#ifdef OFFRAMP_BUILT_IN_SHADERC
  return built_in;
#else
  fail<DeviceError>("the shader compiler is missing: {}", error);
#endif
}

}  // namespace

const Compiler& compiler() {
  static const auto* const shared = choose_compiler();
  return *shared;
}

}  // namespace offramp::vulkan
