#include "toolkits/gpu/shader/gpu.hpp"

#include <algorithm>

#include "support/ranges.hpp"

namespace offramp::shader {

std::vector<const Pipeline*> Gpu::pipelines(std::span<const Shader* const> shaders) {
  const std::scoped_lock lock(mutex_);
  std::vector<Fingerprint> keys;
  std::vector<Fingerprint> missing_keys;
  std::vector<const Shader*> missing;
  for (const Shader* shader : shaders) {
    const Fingerprint key = keys.emplace_back(fingerprint(shader->key()));
    if (!pipelines_.contains(key) && !contains(missing_keys, key)) {
      missing_keys.push_back(key);
      missing.push_back(shader);
    }
  }
  std::vector<std::unique_ptr<Pipeline>> built = build(missing);
  for (std::size_t i = 0; i < built.size(); ++i) {
    pipelines_[missing_keys[i]] = std::move(built[i]);
  }
  return transformed<std::vector<const Pipeline*>>(
      keys, [&](Fingerprint key) { return pipelines_[key].get(); });
}

const Pipeline* Gpu::find_pipeline(const Shader& shader) {
  const Fingerprint key = fingerprint(shader.key());
  const std::scoped_lock lock(mutex_);
  const auto found = pipelines_.find(key);
  return found != pipelines_.end() ? found->second.get() : nullptr;
}

}  // namespace offramp::shader
