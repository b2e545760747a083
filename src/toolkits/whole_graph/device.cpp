#include "toolkits/whole_graph/device.hpp"

#include "support/fail.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/whole_graph/integer_bounds.hpp"

namespace offramp::whole_graph {
namespace {

std::size_t kept_shapes_of(const device::DeviceConfig& config) {
  // Each holds its own copy of the weights.
  constexpr double usual = 8;
  constexpr double most = 4096;
  const double count = config.number(Device::Traits::kept_shapes_key, usual);
  if (count >= 1 && count <= most) {
    return static_cast<std::size_t>(count);
  }
  fail<InputError>("option '{}.{}': expected 1 to {}, found {}",
                   config.name.substr(0, config.name.find(':')), Device::Traits::kept_shapes_key,
                   most, count);
}

}  // namespace

Device::Device(const device::DeviceConfig& config, Traits traits)
    : name_(config.name), traits_(std::move(traits)), kept_shapes_(kept_shapes_of(config)) {}

std::optional<std::string> Device::refusal(const ir::Graph& graph, ir::NodeId node) const {
  if (traits_.lowers_precision && graph.node(node).keep_precision) {
    return "it is to keep its precision, and the device lowers that of whole partitions";
  }
  try {
    check(graph, node);
  } catch (const UnsupportedError& reason) {
    return reason.what();
  }
  return traits_.integer_limit ? integer_refusal(graph, graph.node(node), *traits_.integer_limit)
                               : std::nullopt;
}

std::size_t bytes_of(const ir::Type& type) {
  return storage_size(type.dtype, product(type.shape).value());
}

}  // namespace offramp::whole_graph
