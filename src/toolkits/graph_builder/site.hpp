#pragma once

#include "ir/graph.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/resize.hpp"
#include "ir/ops/window.hpp"
#include "toolkits/graph_builder/ops.hpp"

namespace offramp::graph_builder {

/// A node of a legalised graph, as a vendor's rule sees it. An OnIntegers shows as the op inside.
class Site {
 public:
  Site(const ir::Graph& graph, ir::NodeId id) : graph(graph), node(graph.node(id)) {}

  const ir::Graph& graph;
  const ir::Node& node;

  const ir::Op& op() const { return integers() != nullptr ? integers()->op : node.op; }
  /// Null for a node on floats.
  const OnIntegers* integers() const { return node.op.as<OnIntegers>(); }

  bool has_input(int i) const { return node.input(i) != ir::ValueId::None; }
  const ir::Type& type(int i = 0) const { return graph.type(node.input(i)); }
  const ir::Type& result_type() const { return graph.type(node.output()); }
  int rank() const { return type().rank(); }
  /// Only once shapes are fixed.
  Shape shape(int i = 0) const { return *constants_of(type(i).shape); }
  Shape result_shape() const { return *constants_of(result_type().shape); }

  // These throw an UnsupportedError that gives the reason.
  static void require(bool condition, std::string_view reason);
  [[noreturn]] void refuse_kind(std::string_view kind) const;
  /// Input `i` and those after it are constants or absent.
  void require_constants_from(int i) const;
  /// Two-dimensional, and for a pool, undilated and with less padding than its size.
  void require_planar(const ir::Window& window, bool is_pool) const;
};

/// What a Pad fills with. Throws an UnsupportedError unless that is one constant.
double constant_fill(const Site& site, const ir::Pad& op);

/// How an image is resized, in the terms that TensorFlow made common.
struct PlainResize {
  bool is_nearest;
  bool align_corners = false;
  bool half_pixel_centers = false;
};

/// Throws an UnsupportedError unless those terms say exactly what `op` does.
PlainResize plain_resize(const Site& site, const ir::Resize& op);

}  // namespace offramp::graph_builder
