#include "backends/halide/execution/jit.hpp"

#include <HalideRuntime.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>

#include <mutex>

#include "backends/halide/codegen/compile.hpp"
#include "device/disk_cache.hpp"
#include "support/fail.hpp"
#include "support/hash.hpp"

namespace offramp::halide {
namespace {

/// Raise it when the same kernel and schedule give other code.
constexpr int codegen_version = 2;

/// What the runtime has said of its last failure on this thread.
std::string& complaint() {
  thread_local std::string text;
  return text;
}

void check(LLVMErrorRef error) {
  if (error != nullptr) {
    const std::unique_ptr<char, void (*)(char*)> message(LLVMGetErrorMessage(error),
                                                         LLVMDisposeErrorMessage);
    fail<device::CompileError>("LLVM cannot link a Halide pipeline: {}", message.get());
  }
}

template <class Compile>
std::string cached_object(const std::string& key, const Compile& compile) {
  const device::DiskCache disk("halide-pipelines");
  std::optional<std::string> object = disk.load(key);
  if (!object) {
    object = compile();
    disk.store(key, *object);
  }
  return *std::move(object);
}

template <class T>
std::unique_ptr<T, void (*)(T*)> owned(T* handle, void (*dispose)(T*)) {
  return {handle, dispose};
}

/// The JIT runs no constructors of globals, so this gives the module a function that does.
void add_start_function(LLVMModuleRef module) {
  LLVMContextRef context = LLVMGetModuleContext(module);
  LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(context), nullptr, 0, 0);
  const auto builder = owned(LLVMCreateBuilderInContext(context), LLVMDisposeBuilder);
  LLVMPositionBuilderAtEnd(
      builder.get(),
      LLVMAppendBasicBlockInContext(context, LLVMAddFunction(module, "start_runtime", type), ""));
  if (LLVMValueRef list = LLVMGetNamedGlobal(module, "llvm.global_ctors")) {
    LLVMValueRef entries = LLVMGetInitializer(list);
    for (int i = 0; i < LLVMGetNumOperands(entries); ++i) {
      LLVMBuildCall2(builder.get(), type, LLVMGetOperand(LLVMGetOperand(entries, i), 1), nullptr, 0,
                     "");
    }
  }
  LLVMBuildRetVoid(builder.get());
}

std::string runtime_object() {
  const auto expect_success = [](LLVMBool failed) {
    if (failed != 0) {
      fail<DeviceError>("LLVM cannot compile Halide's runtime");
    }
  };
  const std::string bitcode = compile_runtime();
  const auto context = owned(LLVMContextCreate(), LLVMContextDispose);
  const auto input =
      owned(LLVMCreateMemoryBufferWithMemoryRangeCopy(bitcode.data(), bitcode.size(), "runtime"),
            LLVMDisposeMemoryBuffer);
  LLVMModuleRef module = nullptr;  // The context owns it.
  expect_success(LLVMParseBitcodeInContext2(context.get(), input.get(), &module));
  add_start_function(module);
  LLVMTargetRef target = nullptr;
  expect_success(LLVMGetTargetFromTriple(LLVMGetTarget(module), &target, nullptr));
  const auto machine =
      owned(LLVMCreateTargetMachine(target, LLVMGetTarget(module), "", "", LLVMCodeGenLevelLess,
                                    LLVMRelocPIC, LLVMCodeModelSmall),
            LLVMDisposeTargetMachine);
  char* message = nullptr;
  LLVMMemoryBufferRef made = nullptr;
  expect_success(
      LLVMTargetMachineEmitToMemoryBuffer(machine.get(), module, LLVMObjectFile, &message, &made));
  const auto object = owned(made, LLVMDisposeMemoryBuffer);
  return {LLVMGetBufferStart(made), LLVMGetBufferSize(made)};
}

class Linker {
 public:
  /// Never destroyed: the runtime's threads last as long as the process.
  static Linker& shared() {
    static auto* const linker = new Linker;
    return *linker;
  }

  void* find(const std::string& name) const {
    LLVMOrcExecutorAddress address = 0;
    check(LLVMOrcLLJITLookup(jit_, &address, name.c_str()));
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  /// Counts one more user of a function, if it is there or `object` defines it; otherwise null.
  void* acquire(const std::string& name, const std::string* object) {
    const std::scoped_lock lock(mutex_);
    if (!linked_.contains(name)) {
      if (object == nullptr) {
        return nullptr;
      }
      LLVMOrcResourceTrackerRef tracker = link(*object);
      linked_[name] = {tracker, find(name + "_argv")};
    }
    Linked& linked = linked_[name];
    ++linked.users;
    return linked.function;
  }

  void release(const std::string& name) noexcept {
    const std::scoped_lock lock(mutex_);
    const auto found = linked_.find(name);
    if (--found->second.users == 0) {
      LLVMConsumeError(LLVMOrcResourceTrackerRemove(found->second.tracker));
      LLVMOrcReleaseResourceTracker(found->second.tracker);
      linked_.erase(found);
    }
  }

 private:
  struct Linked {
    LLVMOrcResourceTrackerRef tracker;
    void* function;
    int users = 0;
  };

  Linker() {
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    LLVMInitializeNativeAsmParser();
    check(LLVMOrcCreateLLJIT(&jit_, nullptr));
    LLVMOrcDefinitionGeneratorRef process = nullptr;
    check(LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(
        &process, LLVMOrcLLJITGetGlobalPrefix(jit_), nullptr, nullptr));
    LLVMOrcJITDylibAddGenerator(LLVMOrcLLJITGetMainJITDylib(jit_), process);
    link(
        cached_object("startable runtime " + compiler_signature({.is_gpu = true}), runtime_object));
    reinterpret_cast<void (*)()>(find("start_runtime"))();
    // The runtime's own handler would abort.
    reinterpret_cast<decltype(&halide_set_error_handler)>(find("halide_set_error_handler"))(
        [](void* /*context*/, const char* message) { complaint() += message; });
  }

  LLVMOrcResourceTrackerRef link(const std::string& object) {
    LLVMOrcResourceTrackerRef tracker =
        LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit_));
    check(LLVMOrcLLJITAddObjectFileWithRT(
        jit_, tracker,
        LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), "pipeline")));
    return tracker;
  }

  LLVMOrcLLJITRef jit_ = nullptr;
  std::mutex mutex_;
  std::map<std::string, Linked> linked_;
};

}  // namespace

std::string Pipeline::name_of(const gpu::Kernel& kernel, const Schedule& schedule,
                              const Machine& machine) {
  const int threads = schedule.autoscheduler.empty() ? 0 : machine.threads;
  const Fingerprint hash =
      fingerprint(fmt::format("{} {} {} {} {}", codegen_version, compiler_signature(machine),
                              schedule, threads, describe(kernel)));
  return fmt::format("pipeline_{:016x}{:016x}", hash.low, hash.high);
}

Pipeline::Pipeline(const gpu::Kernel& kernel, const Schedule& schedule, const Machine& machine)
    : name_(name_of(kernel, schedule, machine)) {
  void* function = Linker::shared().acquire(name_, nullptr);
  if (function == nullptr) {
    const std::string object =
        cached_object(name_, [&] { return compile_pipeline(kernel, schedule, machine, name_); });
    function = Linker::shared().acquire(name_, &object);
  }
  function_ = reinterpret_cast<int (*)(void**)>(function);
}

Pipeline::~Pipeline() {
  Linker::shared().release(name_);
}

void Pipeline::run(void** arguments) const {
  check_runtime(function_(arguments), "run a pipeline");
}

void* runtime_symbol(const char* name) {
  return Linker::shared().find(name);
}

void check_runtime(int status, std::string_view action) {
  if (status != 0 || !complaint().empty()) {
    std::string message = std::exchange(complaint(), {});
    message.erase(message.find_last_not_of('\n') + 1);
    fail<DeviceError>("Halide failed to {}: {}", action,
                      message.empty() ? fmt::format("error {}", status) : message);
  }
}

}  // namespace offramp::halide
