#include "backends/openvino/requests.hpp"

#include "toolkits/whole_graph/pool.hpp"

namespace offramp::openvino {
namespace {

struct Port {
  Owned<ov_output_const_port_t> handle;
  ov_element_type_e element_type;
  Shape shape;
};

struct Request {
  Owned<ov_infer_request_t> handle;
  /// For each port, the memory that it was last given.
  std::vector<const std::byte*> addresses;
};

class Requests final : public whole_graph::Compiled {
 public:
  Requests(CompiledModel model, bool is_asynchronous)
      : model_(std::move(model)), is_asynchronous_(is_asynchronous) {}

  void add_port(Binding binding) {
    if (const ir::Type found = type_of(binding.port.get()); found != binding.type) {
      fail<device::CompileError>("expected {}, but OpenVINO made {}", binding.type, found);
    }
    ports_.push_back({std::move(binding.port), {}, *constants_of(binding.type.shape)});
    check(api().ov_port_get_element_type(ports_.back().handle.get(), &ports_.back().element_type),
          "give the type of a port");
  }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs) override {
    pool_.with_item([&] { return make_request(); },
                    [&](Request& request) {
                      for (std::size_t i = 0; i < ports_.size(); ++i) {
                        bind(request, i,
                             i < inputs.size() ? inputs[i] : outputs[i - inputs.size()]);
                      }
                      infer(request.handle.get());
                    });
  }

 private:
  std::unique_ptr<Request> make_request() const {
    return std::make_unique<Request>(
        make<ov_infer_request_t>("make a request", api().ov_compiled_model_create_infer_request,
                                 model_.handle.get()),
        std::vector<const std::byte*>(ports_.size()));
  }

  void bind(Request& request, std::size_t position, const std::byte* address) {
    if (request.addresses[position] == address) {
      return;
    }
    Port& port = ports_[position];
    const Owned<ov_tensor_t> tensor = make<ov_tensor_t>(
        "wrap a tensor", api().ov_tensor_create_from_host_ptr, port.element_type,
        ov_shape_t{std::ssize(port.shape), port.shape.data()}, const_cast<std::byte*>(address));
    check(api().ov_infer_request_set_tensor_by_const_port(request.handle.get(), port.handle.get(),
                                                          tensor.get()),
          "bind a tensor");
    request.addresses[position] = address;
  }

  /// Asynchronous requests spread over OpenVINO's streams; a blocking one saves a change of thread.
  void infer(ov_infer_request_t* request) const {
    if (is_asynchronous_) {
      check(api().ov_infer_request_start_async(request), "start a run");
      check(api().ov_infer_request_wait(request), "run");
    } else {
      check(api().ov_infer_request_infer(request), "run");
    }
  }

  CompiledModel model_;
  bool is_asynchronous_;
  /// The inputs, then the outputs.
  std::vector<Port> ports_;
  whole_graph::ObjectPool<Request> pool_;
};

}  // namespace

std::unique_ptr<whole_graph::Compiled> make_requests(const Core& core, CompiledModel model,
                                                     std::vector<Binding> inputs,
                                                     std::vector<Binding> outputs) {
  auto requests = std::make_unique<Requests>(std::move(model), core.favours_throughput());
  for (std::vector<Binding>* side : {&inputs, &outputs}) {
    for (Binding& binding : *side) {
      requests->add_port(std::move(binding));
    }
  }
  return requests;
}

}  // namespace offramp::openvino
