#pragma once

#include <string>

#include "support/function_ref.hpp"
#include "support/hash.hpp"
#include "toolkits/gpu/loop_ir/code.hpp"
#include "toolkits/gpu/shader/tiling.hpp"

namespace offramp::shader {

/// Printing a tiled kernel takes many times as long as running it, and a new shape changes only its
/// sizes. So a template first declares those, and notes all else that its text depends on. The
/// text is printed only if no earlier kernel had the same notes.
class TemplateText {
 public:
  TemplateText(gpu::Code& code, std::string_view name, const Tiling& tiling, int dialect);

  template <class... Values>
  void note(const Values&... values) {
    (append_bytes(key_, values), ...);
  }
  /// What `unflatten` needs.
  void declare(const Factor::Axes& axes, const std::string& purpose);
  /// What a TileLoader of this name needs.
  void declare(const Factor& factor, const std::string& name);

  /// `print` may use no size that has not been declared.
  std::string get(FunctionRef<std::string()> print) const;

 private:
  gpu::Code* code_;
  std::string key_;
};

}  // namespace offramp::shader
