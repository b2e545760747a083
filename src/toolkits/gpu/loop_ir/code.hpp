#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "toolkits/gpu/loop_ir/dialect.hpp"

namespace offramp::gpu {

/// A value in printed code: `base + offset`. Only indices have offsets, and only they may lack a
/// base. Keeping the offset apart shows when two unrolled positions are the same.
struct Symbolic {
  std::string base;
  std::int64_t offset = 0;

  std::string text() const;
};

/// Writes straight-line code and blocks, and never computes one expression twice in a scope.
class Code {
 public:
  /// Unless `bake_sizes` is set, sizes become parameters, such as `size0`, `size1`, ...
  Code(const Dialect& dialect, bool wide_indices, bool bake_sizes, std::string size_prefix = "size",
       std::size_t first_size = 0)
      : dialect_(&dialect),
        wide_indices_(wide_indices),
        bake_sizes_(bake_sizes),
        size_prefix_(std::move(size_prefix)),
        first_size_(first_size) {}

  const std::string& text() const { return text_; }
  const std::vector<std::int64_t>& sizes() const { return sizes_; }

  void line(const std::string& statement);
  void open(const std::string& header);
  void close();

  std::string new_name();
  /// The name of a constant that holds `expression`.
  std::string define(const std::string& type, const std::string& expression);
  Symbolic define(DType dtype, const std::string& expression);

  /// `purpose` says which size this is. Sharing parameters by value instead would make the code
  /// depend on coincidences among the sizes.
  Symbolic size(const std::string& purpose, std::int64_t value);
  /// The multiplier and the shift by which `divide` divides 32-bit indices.
  std::pair<Symbolic, Symbolic> reciprocal(const std::string& purpose, std::int64_t divisor);
  Symbolic add(const Symbolic& a, const Symbolic& b);
  Symbolic subtract(const Symbolic& a, const Symbolic& b);
  Symbolic multiply(const Symbolic& a, const Symbolic& b);
  /// `index` is not negative.
  Symbolic divide(const Symbolic& index, const std::string& purpose, std::int64_t divisor);

 private:
  const Dialect* dialect_;
  bool wide_indices_;
  bool bake_sizes_;
  std::string size_prefix_;
  std::size_t first_size_;
  std::string text_;
  std::vector<std::int64_t> sizes_;
  std::map<std::string, std::string> size_names_;
  /// Per open scope: the names of its expressions.
  std::vector<std::unordered_map<std::string, std::string>> scopes_{1};
  int name_count_ = 0;
};

/// `n / divisor == (multiply_high(n, multiplier) + n) >> shift` for every n below 2^31.
struct Reciprocal {
  std::uint32_t multiplier;
  int shift;
};

/// For `0 < divisor < 2^31`.
Reciprocal reciprocal_of(std::int64_t divisor);

}  // namespace offramp::gpu
