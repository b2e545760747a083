// The device "test", with units "test:0" and "test:1". It has its own memory, completes its work
// late, and misbehaves on request. These options take a list of node names or op names, such as
// "relu1,Softmax", or else the share of nodes to pick at random, such as "0.3":
//
//   test.refuse            declines them
//   test.fail_compile      accepts them, then fails to compile
//   test.fail_specialise   compiles them, then fails for every shape
//   test.fail_run          fails at run time, if given more than `test.safe_size` elements
//   test.miscompute        adds 1 to their float results
//   test.miscompute_fused  does so only where the result stays inside the partition
//   test.make_nan          turns their float results into NaN
//
// test.seed varies the picks and the layouts. test.round_trip is the cost of a visit, in seconds.
// test.journal is a file that gets a line for each compile, upload, download, copy and wait.

#include "device/backend.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <fstream>

#include "kernel.hpp"
#include "memory.hpp"
#include "support/fail.hpp"
#include "support/hash.hpp"
#include "tensor/dtype.hpp"

namespace offramp::test_device {
namespace {

using device::CompileError;
using device::DeviceConfig;

std::uint64_t seed_of(const DeviceConfig& config) {
  return fingerprint(config.unit + config.text("seed", "0")).low;
}

bool picks(const DeviceConfig& config, const std::string& option, const ir::Node& node) {
  const std::string setting = config.text(option, "0");
  const ir::Source source = node.sources.empty() ? ir::Source() : node.sources.front();
  if (std::isdigit(setting[0]) != 0) {
    const std::string key =
        fmt::format("{} {} {} {}", seed_of(config), option, source.name, node.op.name());
    return static_cast<double>(fingerprint(key).low) < config.number(option, 0) * 0x1p64;
  }
  const auto is_listed = [&](std::string_view name) {
    return ("," + setting + ",").find(fmt::format(",{},", name)) != std::string::npos;
  };
  return is_listed(source.name) || is_listed(source.op_type) || is_listed(node.op.name());
}

bool picks_any(const DeviceConfig& config, const std::string& option, const ir::Graph& graph) {
  const std::vector<ir::NodeId> nodes = graph.nodes();
  return std::any_of(nodes.begin(), nodes.end(),
                     [&](ir::NodeId id) { return picks(config, option, graph.node(id)); });
}

class Executable final : public device::Executable {
 public:
  Executable(ir::Graph graph, const DeviceConfig& config, Memory& memory)
      : graph_(std::move(graph)), config_(&config) {
    verify(graph_);
    for (std::size_t i = 0; i < graph_.value_count(); ++i) {
      if (const Tensor* constant = graph_.constant(static_cast<ir::ValueId>(i))) {
        const Tensor dense = constant->contiguous();
        const std::shared_ptr<Buffer> buffer = memory.allocate(dense.byte_size());
        std::copy_n(dense.bytes(), dense.byte_size(), static_cast<std::byte*>(buffer->address()));
        constants_[static_cast<ir::ValueId>(i)] = buffer;
      }
    }
  }

  void wait_until_ready() override {
    if (picks_any(*config_, "fail_compile", graph_)) {
      throw CompileError("the test compiler gave up");
    }
  }

  std::unique_ptr<device::Kernel> specialise(const Bindings& bindings) const override {
    if (picks_any(*config_, "fail_specialise", graph_)) {
      throw CompileError("the test compiler gave up on this shape");
    }
    std::int64_t input_size = 0;
    for (const ir::Port& input : graph_.inputs()) {
      input_size += bindings(product(graph_.type(input.value).shape));
    }
    const bool fails = picks_any(*config_, "fail_run", graph_) &&
                       static_cast<double>(input_size) > config_->number("safe_size", -1);
    return make_kernel(graph_, constants_, bindings, seed_of(*config_), {fails, planted_errors()});
  }

 private:
  std::map<ir::ValueId, double> planted_errors() const {
    std::map<ir::ValueId, double> errors;
    for (const ir::NodeId id : graph_.nodes()) {
      const ir::Node& node = graph_.node(id);
      if (picks(*config_, "make_nan", node)) {
        errors[node.output()] = std::nan("");
      } else if (picks(*config_, "miscompute", node) ||
                 (picks(*config_, "miscompute_fused", node) && !graph_.is_output(node.output()))) {
        errors[node.output()] = 1;
      }
    }
    return errors;
  }

  ir::Graph graph_;
  const DeviceConfig* config_;
  Constants constants_;
};

class Device final : public device::Device {
 public:
  explicit Device(DeviceConfig config) : config_(std::move(config)), memory_(config_.unit) {}

  std::string name() const override { return config_.name; }
  std::string description() const override { return "a test double"; }
  MemorySpace& memory() const override { return memory_; }
  std::unique_ptr<device::Stream> create_stream() const override {
    return std::make_unique<LateStream>(config_.text("journal", ""));
  }

  std::optional<std::string> refusal(const ir::Graph& graph, ir::NodeId id) const override {
    const ir::Node& node = graph.node(id);
    const auto is_packed = [&](ir::ValueId value) {
      return value != ir::ValueId::None && !is_plain(graph.type(value).dtype);
    };
    if (picks(config_, "refuse", node)) {
      return "it was told to refuse this node";
    }
    if (!node.op.can_evaluate() || std::any_of(node.inputs.begin(), node.inputs.end(), is_packed)) {
      return fmt::format("it has no kernel for this {}", node.op.name());
    }
    return std::nullopt;
  }

  std::unique_ptr<device::Executable> compile(ir::Graph partition) const override {
    std::ofstream(config_.text("journal", ""), std::ios::app) << "compile\n";
    return std::make_unique<Executable>(std::move(partition), config_, memory_);
  }

  std::optional<Costs> costs() const override {
    const double round_trip = config_.number("round_trip", 0);
    return round_trip > 0 ? std::optional(Costs{1e13, 1e10, round_trip}) : std::nullopt;
  }

 private:
  DeviceConfig config_;
  mutable Memory memory_;
};

class Backend final : public device::Backend {
 public:
  std::vector<device::Unit> units() const override {
    return {{"0", "a test double", false}, {"1", "a test double", false}};
  }
  std::vector<std::string> option_keys() const override {
    return {"seed",      "refuse",     "fail_compile", "fail_specialise",  "fail_run",
            "safe_size", "round_trip", "miscompute",   "miscompute_fused", "make_nan",
            "journal"};
  }
  std::shared_ptr<device::Device> open(const DeviceConfig& config) const override {
    return std::make_shared<Device>(config);
  }
};

const device::Backend& backend() {
  static const Backend instance;
  return instance;
}

}  // namespace
}  // namespace offramp::test_device

OFFRAMP_BACKEND_MODULE(offramp::test_device::backend)
