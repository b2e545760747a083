#include "toolkits/gpu/shader/gpu.hpp"

#include <algorithm>

namespace offramp::shader {

std::vector<const Pipeline*> Gpu::pipelines(std::span<const Shader* const> shaders) {
  const std::scoped_lock lock(mutex_);
  std::vector<Fingerprint> keys;
  std::vector<Fingerprint> missing_keys;
  std::vector<const Shader*> missing;
  for (const Shader* shader : shaders) {
    const Fingerprint key = keys.emplace_back(fingerprint(shader->key()));
    if (!pipelines_.contains(key) && std::ranges::count(missing_keys, key) == 0) {
      missing_keys.push_back(key);
      missing.push_back(shader);
    }
  }
  std::vector<std::unique_ptr<Pipeline>> built = build(missing);
  for (std::size_t i = 0; i < built.size(); ++i) {
    pipelines_[missing_keys[i]] = std::move(built[i]);
  }
  std::vector<const Pipeline*> found(keys.size());
  std::ranges::transform(keys, found.begin(),
                         [&](Fingerprint key) { return pipelines_[key].get(); });
  return found;
}

}  // namespace offramp::shader
