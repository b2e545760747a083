#pragma once

#include <filesystem>
#include <string_view>

#include "backends/cann/c_api.hpp"
#include "platform/shared_library.hpp"

namespace offramp::cann {

struct Api {
  SharedLibrary library;
  OFFRAMP_LIBRARY_FUNCTION(aclInit);
  OFFRAMP_LIBRARY_FUNCTION(aclGetRecentErrMsg);
  OFFRAMP_LIBRARY_FUNCTION(aclrtGetVersion);
  OFFRAMP_LIBRARY_FUNCTION(aclrtGetSocName);
  OFFRAMP_LIBRARY_FUNCTION(aclrtGetDeviceCount);
  OFFRAMP_LIBRARY_FUNCTION(aclrtSetDevice);
  OFFRAMP_LIBRARY_FUNCTION(aclrtResetDevice);
  OFFRAMP_LIBRARY_FUNCTION(aclrtCreateContext);
  OFFRAMP_LIBRARY_FUNCTION(aclrtDestroyContext);
  OFFRAMP_LIBRARY_FUNCTION(aclrtGetCurrentContext);
  OFFRAMP_LIBRARY_FUNCTION(aclrtSetCurrentContext);
  OFFRAMP_LIBRARY_FUNCTION(aclrtMalloc);
  OFFRAMP_LIBRARY_FUNCTION(aclrtFree);
  OFFRAMP_LIBRARY_FUNCTION(aclrtMemcpy);
  OFFRAMP_LIBRARY_FUNCTION(aclCreateDataBuffer);
  OFFRAMP_LIBRARY_FUNCTION(aclDestroyDataBuffer);
  OFFRAMP_LIBRARY_FUNCTION(aclmdlCreateDataset);
  OFFRAMP_LIBRARY_FUNCTION(aclmdlDestroyDataset);
  OFFRAMP_LIBRARY_FUNCTION(aclmdlAddDatasetBuffer);
  OFFRAMP_LIBRARY_FUNCTION(aclmdlLoadFromMem);
  OFFRAMP_LIBRARY_FUNCTION(aclmdlUnload);
  OFFRAMP_LIBRARY_FUNCTION(aclmdlExecute);
  OFFRAMP_LIBRARY_FUNCTION(aclmdlCreateDesc);
  OFFRAMP_LIBRARY_FUNCTION(aclmdlDestroyDesc);
  OFFRAMP_LIBRARY_FUNCTION(aclmdlGetDesc);
  OFFRAMP_LIBRARY_FUNCTION(aclmdlGetNumInputs);
  OFFRAMP_LIBRARY_FUNCTION(aclmdlGetNumOutputs);
  OFFRAMP_LIBRARY_FUNCTION(aclmdlGetInputSizeByIndex);
  OFFRAMP_LIBRARY_FUNCTION(aclmdlGetOutputSizeByIndex);
  OFFRAMP_LIBRARY_FUNCTION(aclmdlGetInputNameByIndex);
  OFFRAMP_LIBRARY_FUNCTION(aclmdlGetOutputNameByIndex);
};

/// Where CANN is installed, or would be by default.
std::filesystem::path toolkit_folder();

/// Loads and initialises AscendCL on first use. It is never finalised: a process cannot initialise
/// it twice, and other libraries may share it. Throws a DeviceError if it is missing.
const Api& acl();

/// These throw a DeviceError with AscendCL's own message.
void check(aclError status, std::string_view doing);
[[noreturn]] void fail_to(std::string_view doing);

/// Gives the thread its present context back in the end, for the sake of other users of AscendCL.
/// A thread that has none keeps whichever it is given, as AscendCL cannot take one away.
class KeptContext {
 public:
  /// There is nothing to give back if the present one is `own`.
  explicit KeptContext(aclrtContext own = nullptr);
  KeptContext(const KeptContext&) = delete;
  KeptContext& operator=(const KeptContext&) = delete;
  ~KeptContext();

 private:
  aclrtContext earlier_ = nullptr;
};

/// A chip, opened.
class Context {
 public:
  explicit Context(int chip);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  aclrtContext handle() const { return handle_; }
  /// Every thread must do this, under a KeptContext, before it uses the chip.
  aclError make_current() const { return acl().aclrtSetCurrentContext(handle_); }

 private:
  int chip_;
  aclrtContext handle_ = nullptr;
};

}  // namespace offramp::cann
