#include "toolkits/gpu/shader/gpu.hpp"

#include <algorithm>
#include <atomic>

namespace offramp::shader {
namespace {

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

}  // namespace

GpuBuffer::GpuBuffer(const MemorySpace& space, void* handle, std::size_t size)
    : Buffer(space, handle, size), serial_(next_serial()) {}

Region Queue::faults() {
  if (!faults_) {
    faults_ = gpu_->allocate(sizeof report_);
    clear_faults();
  }
  return {faults_.get()};
}

void Queue::clear_faults() {
  static constexpr gpu::FaultReport none;
  upload(reinterpret_cast<const std::byte*>(&none), {faults_.get()}, sizeof none);
}

Queue::Event Queue::record() {
  if (!std::exchange(may_fault_, false)) {
    return mark();
  }
  download(faults(), reinterpret_cast<std::byte*>(&report_), sizeof report_);
  report_event_ = mark();
  return *report_event_;
}

void Queue::wait(Event event) {
  const std::optional<Event> reported = std::exchange(report_event_, std::nullopt);
  await(std::max(event, reported.value_or(event)));
  if (report_.kind != 0) {
    clear_faults();
    gpu::throw_fault(std::exchange(report_, {}));
  }
}

std::vector<const Program*> Gpu::programs(std::span<const Shader* const> shaders) {
  const std::scoped_lock lock(mutex_);
  std::vector<Fingerprint> keys;
  std::vector<Fingerprint> missing_keys;
  std::vector<const Shader*> missing;
  for (const Shader* shader : shaders) {
    const Fingerprint key = keys.emplace_back(fingerprint(shader->key()));
    if (!programs_.contains(key) && std::ranges::count(missing_keys, key) == 0) {
      missing_keys.push_back(key);
      missing.push_back(shader);
    }
  }
  std::vector<std::unique_ptr<Program>> built = build(missing);
  for (std::size_t i = 0; i < built.size(); ++i) {
    programs_[missing_keys[i]] = std::move(built[i]);
  }
  std::vector<const Program*> found(keys.size());
  std::ranges::transform(keys, found.begin(),
                         [&](Fingerprint key) { return programs_[key].get(); });
  return found;
}

}  // namespace offramp::shader
