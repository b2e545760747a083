#include "toolkits/gpu/loop_ir/code.hpp"

#include <bit>

#include "support/format.hpp"

namespace offramp::gpu {

std::string Symbolic::text() const {
  if (offset == 0 && !base.empty()) {
    return base;
  }
  return base.empty() ? fmt::format(fmt::runtime(offset < 0 ? "({})" : "{}"), offset)
                      : fmt::format("({} + {})", base, offset);
}

void Code::line(const std::string& statement) {
  text_.append(2 * scopes_.size(), ' ').append(statement).push_back('\n');
}

void Code::open(const std::string& header) {
  line(header + " {");
  scopes_.emplace_back();
}

void Code::close() {
  scopes_.pop_back();
  line("}");
}

std::string Code::new_name() {
  return fmt::format("t{}", name_count_++);
}

std::string Code::define(const std::string& type, const std::string& expression) {
  std::string key = type + expression;
  for (const auto& scope : scopes_) {
    if (const auto found = scope.find(key); found != scope.end()) {
      return found->second;
    }
  }
  std::string name = new_name();
  line(fmt::format("const {} {} = {};", type, name, expression));
  scopes_.back().emplace(std::move(key), name);
  return name;
}

Symbolic Code::define(DType dtype, const std::string& expression) {
  return {define(dialect_->type(dtype), expression)};
}

Symbolic Code::size(const std::string& purpose, std::int64_t value) {
  if (bake_sizes_) {
    return {"", value};
  }
  const auto [entry, is_new] =
      size_names_.try_emplace(purpose, size_prefix_ + std::to_string(first_size_ + sizes_.size()));
  if (is_new) {
    sizes_.push_back(value);
  }
  return {entry->second};
}

Symbolic Code::add(const Symbolic& a, const Symbolic& b) {
  if (a.base.empty() || b.base.empty()) {
    return {a.base + b.base, a.offset + b.offset};
  }
  return {define(index_type, a.base + " + " + b.base).base, a.offset + b.offset};
}

Symbolic Code::subtract(const Symbolic& a, const Symbolic& b) {
  if (b.base.empty()) {
    return {a.base, a.offset - b.offset};
  }
  return {define(index_type, a.base + " - " + b.base).base, a.offset - b.offset};
}

Symbolic Code::multiply(const Symbolic& a, const Symbolic& b) {
  if (!b.base.empty()) {
    return a.base.empty() ? multiply(b, a) : define(index_type, a.text() + " * " + b.text());
  }
  if (a.base.empty() || b.offset == 0) {
    return {"", a.offset * b.offset};
  }
  if (b.offset == 1) {
    return a;
  }
  return {define(index_type, a.base + " * " + b.text()).base, a.offset * b.offset};
}

Symbolic Code::divide(const Symbolic& index, const std::string& purpose, std::int64_t divisor) {
  if (wide_indices_) {
    return define(index_type, index.text() + " / " + size(purpose, divisor).text());
  }
  const auto [multiplier, shift] = reciprocal(purpose, divisor);
  const std::string high = dialect_->multiply_high(index.text(), multiplier.text());
  return define(index_type, fmt::format("({} + {}) >> {}", high, index.text(), shift.text()));
}

std::pair<Symbolic, Symbolic> Code::reciprocal(const std::string& purpose, std::int64_t divisor) {
  const auto [multiplier, shift] = reciprocal_of(divisor);
  return {size(purpose + " multiplier", std::bit_cast<std::int32_t>(multiplier)),
          size(purpose + " shift", shift)};
}

Reciprocal reciprocal_of(std::int64_t divisor) {
  const auto value = static_cast<std::uint64_t>(divisor);
  const int shift = static_cast<int>(std::bit_width(value - 1));
  const std::uint64_t excess = (std::uint64_t{1} << shift) - value;
  return {static_cast<std::uint32_t>(((excess << 32) / value) + 1), shift};
}

}  // namespace offramp::gpu
