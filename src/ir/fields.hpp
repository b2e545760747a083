#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "offramp/tensor.hpp"
#include "support/format.hpp"
#include "tensor/dim.hpp"

namespace offramp::ir {

class Graph;

/// An op's `fields` shows every attribute to this. Printing, merging equal nodes and finding the
/// symbols a node needs all rest on it, so an attribute left out makes different nodes look equal.
/// Show a `Dim` itself and never a copy, because `Op::bound` replaces it in place.
class Fields {
 public:
  virtual ~Fields() = default;

  virtual void integer(std::string_view /*name*/, std::int64_t /*value*/) {}
  virtual void real(std::string_view /*name*/, double /*value*/) {}
  virtual void text(std::string_view /*name*/, std::string_view /*value*/) {}
  virtual void dim(std::string_view /*name*/, const Dim& /*value*/) {}
  virtual void tensor(std::string_view /*name*/, const Tensor& /*value*/) {}
  virtual void graph(std::string_view /*name*/, const Graph& /*value*/) {}
  /// Brackets the elements of a list, which come with empty names.
  virtual void begin_list(std::string_view /*name*/) {}
  virtual void end_list() {}

  /// Takes numbers, enums, strings, dims, tensors, graphs, and vectors of these.
  template <class T>
  Fields& operator()(std::string_view name, const T& value) {
    if constexpr (std::is_enum_v<T> && Printable<T>) {
      text(name, to_string(value));
    } else if constexpr (std::is_enum_v<T> || std::is_integral_v<T>) {
      integer(name, static_cast<std::int64_t>(value));
    } else if constexpr (std::is_floating_point_v<T>) {
      real(name, value);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      text(name, value);
    } else if constexpr (std::is_same_v<T, Dim>) {
      dim(name, value);
    } else if constexpr (std::is_same_v<T, Tensor>) {
      tensor(name, value);
    } else if constexpr (std::is_same_v<T, Graph>) {
      graph(name, value);
    } else {
      begin_list(name);
      for (const auto& element : value) {
        (*this)("", element);
      }
      end_list();
    }
    return *this;
  }
};

}  // namespace offramp::ir
