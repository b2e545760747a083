#include <bit>

#include "support/hash.hpp"
#include "support/shared_cache.hpp"
#include "toolkits/gpu/loop_ir/print.hpp"

namespace offramp::gpu {
namespace {

/// Far more than the kernels of any model. Each takes some kilobytes.
constexpr std::size_t most_texts = 4096;

template <class... Values>
void append_all(std::vector<std::int64_t>& key, Values... values) {
  key.insert(key.end(), {static_cast<std::int64_t>(values)...});
}

/// All that the text depends on. The bindings fail to compile when a structure gains a member.
Fingerprint structure_of(const Kernel& kernel, const Schedule& schedule, const Dialect& dialect,
                         const PrintOptions& options) {
  std::vector<std::int64_t> key;
  key.reserve(16 * (kernel.exprs().size() + kernel.accesses().size()));
  const auto& [bake_sizes, batch, first_buffer, first_size] = options;
  const auto& [vector_axis, lanes, tile_axis, tile, items, group, spacing, workgroup, row_trips,
               phases] = schedule;
  append_all(key, batch, first_buffer, first_size, vector_axis, lanes, tile_axis, tile, group,
             spacing, workgroup, row_trips, dialect.variant(), kernel.needs_wide_indices(),
             kernel.stop(), kernel.exprs().size(), kernel.accesses().size());
  for (const auto& [kind, dtype, operands, real, integer, access, axes, role, unary, binary, reduce,
                    fault] : kernel.exprs()) {
    const bool is_size = kind == Expr::Kind::Size || kind == Expr::Kind::Quotient ||
                         (kind == Expr::Kind::Axis && role != AxisRole::Unrolled);
    append_all(key, kind, dtype, operands[0], operands[1], operands[2],
               std::bit_cast<std::int64_t>(real), is_size ? 0 : integer, access, role, unary,
               binary, reduce, fault, axes.size());
    key.insert(key.end(), axes.begin(), axes.end());
  }
  const std::vector<bool> varies = kernel.varies_along(vector_axis);
  for (const Access& access : kernel.accesses()) {
    const auto& [dtype, location, terms, is_store, run, first, end] = access;
    append_all(key, dtype, run, vector_width(access, vector_axis, lanes, varies), terms.size());
    for (const auto& [index, stride, extent] : terms) {
      append_all(key, index, stride == 1);
    }
  }
  for (const auto& [access, value, only_if] : kernel.stores()) {
    append_all(key, access, value, only_if);
  }
  return fingerprint({reinterpret_cast<const char*>(key.data()), key.size() * sizeof key[0]});
}

struct Printed {
  Body body;
  std::vector<SizeOrigin> origins;
};

}  // namespace

Body print(const Kernel& kernel, const Schedule& schedule, const Dialect& dialect,
           const PrintOptions& options) {
  if (!kernel.phases().empty()) {
    return print_phases(kernel, schedule, dialect);
  }
  const auto make = [&] {
    Printed made;
    made.body = print_anew(kernel, schedule, dialect, options, made.origins);
    return made;
  };
  if (options.bake_sizes) {
    return make().body;
  }
  static auto* const texts = new SharedCache<Fingerprint, Printed>(most_texts);
  const auto printed = texts->find_or_make(structure_of(kernel, schedule, dialect, options), make);
  Body body = printed->body;
  for (std::size_t i = 0; i < body.sizes.size(); ++i) {
    body.sizes[i] = printed->origins[i].value_in(kernel, schedule);
  }
  return body;
}

}  // namespace offramp::gpu
