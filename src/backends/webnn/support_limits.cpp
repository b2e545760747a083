#include "backends/webnn/support_limits.hpp"

#include <cmath>

#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp::webnn {
namespace {

const Json& member(const Json& limits, std::string_view name, std::string_view subject) {
  const auto found = limits.find(name);
  if (found == limits.end()) {
    fail<UnsupportedError>("this browser has no {}", subject);
  }
  return *found;
}

void check_form(const Json& limits, Form form, std::string_view subject) {
  const Json& types = member(limits, "dataTypes", subject);
  if (!contains(types, to_string(form.dtype))) {
    fail<UnsupportedError>("this browser takes no {} as the {}", form.dtype, subject);
  }
  const Json ranks = limits.value("rankRange", Json::object());
  const int least = ranks.value("min", 0);
  const int most = ranks.value("max", form.rank);
  if (form.rank < least || form.rank > most) {
    fail<UnsupportedError>("this browser takes ranks {} to {} as the {}, not {}", least, most,
                           subject, form.rank);
  }
}

}  // namespace

DType carrier_of(DType dtype) {
  switch (dtype) {
    case DType::Bool: return DType::UInt8;
    case DType::Int64: return DType::Int32;
    case DType::Float32:
    case DType::Float16:
    case DType::Int32:
    case DType::Int8:
    case DType::UInt8: return dtype;
    default: fail<UnsupportedError>("it does not compute in {}", dtype);
  }
}

void SupportLimits::check_port(std::string_view role, Form form) const {
  const std::string subject = fmt::format("{} of a graph", role);
  check_form(member(reported_, role, subject), form, subject);
}

void SupportLimits::check_sizes(const ir::Graph& graph) const {
  const double most = reported_.value("maxTensorByteLength", HUGE_VAL);
  for (std::size_t i = 0; i < graph.value_count(); ++i) {
    const ir::Type& type = graph.type(static_cast<ir::ValueId>(i));
    double bytes = bit_width(type.dtype == DType::Int64 ? DType::Int32 : type.dtype) / 8.0;
    for (const Dim& size : type.shape) {
      bytes *= static_cast<double>(size.constant().value_or(1));
    }
    if (bytes > most) {
      fail<UnsupportedError>("this browser takes tensors of up to {} bytes, not {}", most, type);
    }
  }
}

void SupportLimits::check_operand(std::string_view method, std::string_view operand,
                                  Form form) const {
  const std::string subject = fmt::format("'{}' of {}", operand, method);
  check_form(member(member(reported_, method, method), operand, subject), form, subject);
}

}  // namespace offramp::webnn
