#include <algorithm>

#include "support/format.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/gpu/shader/dialect.hpp"

// Loads, stores, and the exchange of values between threads.

namespace offramp::shader {
namespace {

/// How many threads' values each thread combines between two barriers.
constexpr int most_peers = 16;
/// For each type that a kernel reduces. No kernel has more than two.
constexpr int shared_bytes_per_type = 8192;

/// Every vector has at least two words, because OpenCL C cannot name the `.x` of a scalar.
std::string word(const std::string& vector, std::int64_t position) {
  return fmt::format("{}.{}", vector, "xyzw"[position]);
}

std::string words_as_vector(std::vector<std::string> words) {
  words.resize(std::max<std::size_t>(words.size(), 2), "0u");
  return fmt::format("UVEC{}({})", words.size(), join(words));
}

/// The bits of a value of at most 32, in the low end of a word.
std::string bits_of(DType stored, const std::string& value) {
  switch (stored) {
    case DType::Float32: return fmt::format("FLOAT_BITS({})", value);
    case DType::BFloat16: return fmt::format("bfloat16_bits({})", value);
    default:
      return fmt::format("(AS(uint, {}) & {:#x}u)", value,
                         ~std::uint32_t{0} >> (32 - (8 * element_size(stored))));
  }
}

}  // namespace

std::string Dialect::vector_type(DType stored, int width) const {
  return element_size(stored) * width == 16 ? "uvec4" : "uvec2";
}

std::string Dialect::load(DType stored, int width, Text buffer, Text offset, Text only_if) const {
  const std::int64_t size = element_size(stored);
  const std::int64_t bytes = size * width;
  std::string loaded = fmt::format("LOAD_{}({}, {}, {})", bytes, buffer, offset, size);
  if (bytes < 8) {
    loaded = words_as_vector({loaded});
  }
  return only_if.empty() ? loaded
                         : fmt::format("{} ? {} : {}", only_if, loaded,
                                       words_as_vector(std::vector<std::string>(bytes / 4, "0u")));
}

std::string Dialect::element(DType stored, Text vector, int position) const {
  const std::int64_t size = element_size(stored);
  if (size == 8) {
    const std::string bits = fmt::format("join_words({}, {})", word(vector, 2 * position),
                                         word(vector, (2 * position) + 1));
    return stored == DType::Float64 ? "DOUBLE_FROM_BITS(" + bits + ")" : as(stored, bits);
  }
  const std::string whole = word(vector, position * size / 4);
  const std::int64_t shift = 8 * (position * size % 4);
  switch (stored) {
    case DType::Float32: return "FLOAT_FROM_BITS(" + whole + ")";
    case DType::Float16: return fmt::format("{}_half({})", shift == 0 ? "low" : "high", whole);
    case DType::BFloat16: return fmt::format("FLOAT_FROM_BITS({} >> {} << 16)", whole, shift);
    case DType::Bool: return fmt::format("({} & {:#x}u) != 0u", whole, 0xffU << shift);
    default: return wrapped(stored, fmt::format("{} >> {}", whole, shift));
  }
}

std::string Dialect::pack(DType stored, const std::vector<std::string>& values) const {
  const std::int64_t size = element_size(stored);
  std::vector<std::string> words;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::int64_t shift = 8 * (i * size % 4);
    if (size == 8) {
      const std::string bits = stored == DType::Float64 ? "DOUBLE_BITS(" + values[i] + ")"
                                                        : as(DType::UInt64, values[i]);
      words.push_back("low_word(" + bits + ")");
      words.push_back("high_word(" + bits + ")");
    } else if (stored == DType::Float16) {
      words.push_back(fmt::format("pack_halves({}, {})", values[i],
                                  i + 1 < values.size() ? values[i + 1] : "0.0f"));
      ++i;
    } else if (shift == 0) {
      words.push_back(bits_of(stored, values[i]));
    } else {
      words.back() += fmt::format(" | {} << {}", bits_of(stored, values[i]), shift);
    }
  }
  return words_as_vector(std::move(words));
}

std::string Dialect::store(DType stored, Text buffer, Text offset,
                           const std::vector<std::string>& values) const {
  const std::int64_t size = element_size(stored);
  const std::int64_t bytes = size * std::ssize(values);
  const std::string bits = pack(stored, values);
  return fmt::format("STORE_{}({}, {}, {}, {});", bytes, buffer, offset, size,
                     bytes < 8 ? word(bits, 0) : bits);
}

/// Shuffles combine the members within a subgroup. Then each round through shared memory makes the
/// stretch of threads that agree `peers` times as long.
std::string Dialect::reduce_group(ir::ReduceKind kind, DType dtype, Text array, int count,
                                  const gpu::Schedule& schedule) const {
  const int span = schedule.group * schedule.spacing;
  const int subgroup = capabilities_->shuffles ? capabilities_->hardware.subgroup : 1;
  const std::string own = array + "[i]";
  const auto take = [&](const std::string& other) {
    return fmt::format("{{ const {} other = {}; {} = {}; }}", type(dtype), other, own,
                       binary(combiner(kind), dtype, own, "other"));
  };
  const auto for_each = [](int first, int end, const std::string& statement) {
    return fmt::format("UNROLL for (int i = {}; i < {}; ++i) {{ {} }}\n", first, end, statement);
  };

  std::string text;
  int distance = schedule.spacing;
  for (; distance < std::min(span, subgroup); distance *= 2) {
    text += for_each(0, count, take(fmt::format("SHUFFLE_XOR({}, {}u)", own, distance)));
  }
  const int size = std::max<int>(4, element_size(dtype));
  const int batch = std::clamp(shared_bytes_per_type / (schedule.workgroup * size), 1, count);
  const std::string slot =
      fmt::format("shared_{}[i % {} * {} + ", type(dtype), batch, schedule.workgroup);
  while (distance < span) {
    int& length = shared_lengths_[type(dtype)];
    length = std::max(length, batch * schedule.workgroup);
    const int peers = std::min(span / distance, most_peers);
    const std::string first_peer = fmt::format("{}(THREAD & ~{})", slot, (peers - 1) * distance);
    const std::string gather =
        fmt::format("{} = {}]; UNROLL for (int peer = 1; peer < {}; ++peer) {}", own, first_peer,
                    peers, take(fmt::format("{} + peer * {}]", first_peer, distance)));
    for (int first = 0; first < count; first += batch) {
      const int end = std::min(first + batch, count);
      text += "BARRIER;\n" + for_each(first, end, fmt::format("{}THREAD] = {};", slot, own));
      text += "BARRIER;\n" + for_each(first, end, gather);
    }
    distance *= peers;
  }
  return text;
}

std::vector<std::string> Dialect::shared_arrays() const {
  std::vector<std::string> arrays;
  arrays.reserve(shared_lengths_.size());
  for (const auto& [name, length] : shared_lengths_) {
    arrays.push_back(fmt::format("{0} shared_{0}[{1}]", name, length));
  }
  return arrays;
}

}  // namespace offramp::shader
