#pragma once

// The part of AscendCL that this back end calls, so that building needs no SDK. With the vendor's
// headers in place of the types, the compiler checks every function against them.

#include <cstddef>
#include <cstdint>

#ifdef OFFRAMP_VENDOR_HEADERS
#include <acl/acl.h>
#else
using aclError = int;
using aclrtContext = void*;
struct aclDataBuffer;
struct aclmdlDataset;
struct aclmdlDesc;
enum aclrtMemMallocPolicy : unsigned { ACL_MEM_MALLOC_HUGE_FIRST = 0 };
enum aclrtMemcpyKind : unsigned { ACL_MEMCPY_HOST_TO_DEVICE = 1, ACL_MEMCPY_DEVICE_TO_HOST = 2 };
constexpr aclError ACL_SUCCESS = 0;
constexpr aclError ACL_ERROR_REPEAT_INITIALIZE = 100002;
#endif

extern "C" {
aclError aclInit(const char*);
const char* aclGetRecentErrMsg();
aclError aclrtGetVersion(std::int32_t*, std::int32_t*, std::int32_t*);
const char* aclrtGetSocName();
aclError aclrtGetDeviceCount(std::uint32_t*);
aclError aclrtSetDevice(std::int32_t);
aclError aclrtResetDevice(std::int32_t);
aclError aclrtCreateContext(aclrtContext*, std::int32_t);
aclError aclrtDestroyContext(aclrtContext);
aclError aclrtGetCurrentContext(aclrtContext*);
aclError aclrtSetCurrentContext(aclrtContext);

aclError aclrtMalloc(void**, std::size_t, aclrtMemMallocPolicy);
aclError aclrtFree(void*);
aclError aclrtMemcpy(void*, std::size_t, const void*, std::size_t, aclrtMemcpyKind);
aclDataBuffer* aclCreateDataBuffer(void*, std::size_t);
aclError aclDestroyDataBuffer(const aclDataBuffer*);
aclmdlDataset* aclmdlCreateDataset();
aclError aclmdlDestroyDataset(const aclmdlDataset*);
aclError aclmdlAddDatasetBuffer(aclmdlDataset*, aclDataBuffer*);

aclError aclmdlLoadFromMem(const void*, std::size_t, std::uint32_t*);
aclError aclmdlUnload(std::uint32_t);
aclError aclmdlExecute(std::uint32_t, const aclmdlDataset*, aclmdlDataset*);
aclmdlDesc* aclmdlCreateDesc();
aclError aclmdlDestroyDesc(aclmdlDesc*);
aclError aclmdlGetDesc(aclmdlDesc*, std::uint32_t);
std::size_t aclmdlGetNumInputs(aclmdlDesc*);
std::size_t aclmdlGetNumOutputs(aclmdlDesc*);
std::size_t aclmdlGetInputSizeByIndex(aclmdlDesc*, std::size_t);
std::size_t aclmdlGetOutputSizeByIndex(aclmdlDesc*, std::size_t);
const char* aclmdlGetInputNameByIndex(const aclmdlDesc*, std::size_t);
const char* aclmdlGetOutputNameByIndex(const aclmdlDesc*, std::size_t);
}
