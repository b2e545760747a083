#include "backends/cann/ascend.hpp"

#include <cstdlib>

#include "support/fail.hpp"

namespace offramp::cann {
namespace {

std::string recent_message(const Api& api) {
  const char* message = api.aclGetRecentErrMsg();
  return message == nullptr ? "" : fmt::format(": {}", message);
}

Api load() {
  Api api{SharedLibrary({toolkit_folder() / "lib64/libascendcl.so", "libascendcl.so"},
                        "CANN is not installed, or its set_env.sh has not been sourced")};
  if (const aclError status = api.aclInit(nullptr);
      status != ACL_SUCCESS && status != ACL_ERROR_REPEAT_INITIALIZE) {
    fail<DeviceError>("AscendCL failed to initialise (error {}){}", status, recent_message(api));
  }
  return api;
}

}  // namespace

std::filesystem::path toolkit_folder() {
  for (const char* variable : {"ASCEND_TOOLKIT_HOME", "ASCEND_HOME_PATH"}) {
    if (const char* folder = secure_getenv(variable); folder != nullptr && *folder != '\0') {
      return std::filesystem::absolute(folder);
    }
  }
  return "/usr/local/Ascend/ascend-toolkit/latest";
}

const Api& acl() {
  static const Api api = load();
  return api;
}

void check(aclError status, std::string_view doing) {
  if (status != ACL_SUCCESS) {
    fail_to(fmt::format("{} (error {})", doing, status));
  }
}

void fail_to(std::string_view doing) {
  fail<DeviceError>("AscendCL failed to {}{}", doing, recent_message(acl()));
}

KeptContext::KeptContext(aclrtContext own) {
  if (acl().aclrtGetCurrentContext(&earlier_) != ACL_SUCCESS || earlier_ == own) {
    earlier_ = nullptr;
  }
}

KeptContext::~KeptContext() {
  if (earlier_ != nullptr) {
    acl().aclrtSetCurrentContext(earlier_);
  }
}

Context::Context(int chip) : chip_(chip) {
  const KeptContext kept;
  check(acl().aclrtSetDevice(chip), "open the chip");
  try {
    check(acl().aclrtCreateContext(&handle_, chip), "create a context");
  } catch (...) {
    acl().aclrtResetDevice(chip);
    throw;
  }
}

Context::~Context() {
  const KeptContext kept(handle_);
  acl().aclrtDestroyContext(handle_);
  acl().aclrtResetDevice(chip_);
}

}  // namespace offramp::cann
