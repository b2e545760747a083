// Offramp's side of bench/cuda.py and bench/gpu.py. It uses the library's inner interfaces, because
// a public run waits for its end, while the peer's graph is replayed back to back.
//
//     gpu_timer MODEL DEVICE PRECISION OUTPUT_FILE [NAME SIZE,SIZE,... INPUT_FILE]...
//
// The files hold raw elements. It prints the seconds that loading took, and writes the first
// output. Then, for each line "resident COUNT" or "host COUNT" that it reads, it prints the
// milliseconds per run of that many runs: by device events, and by the host's clock. A model whose
// sizes depend on data cannot be replayed, so its resident runs are whole ones with inputs on the
// GPU.

#include <algorithm>
#include <fstream>
#include <iostream>
#include <sstream>

#include "api/environment.hpp"
#include "formats/onnx/import.hpp"
#include "runtime/program.hpp"
#include "support/fail.hpp"
#include "support/timing.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

#ifdef OFFRAMP_TIMER_HAS_CUDA
#include "backends/cuda/execution/stream.hpp"
#endif

namespace offramp {
namespace {

Shape parse_shape(const std::string& text) {
  Shape shape;
  std::istringstream sizes(text);
  for (std::string size; std::getline(sizes, size, ',');) {
    shape.push_back(std::stoll(size));
  }
  return shape;
}

Tensor read_raw(const std::string& path, const ir::Type& type) {
  Tensor tensor(type.dtype, constants_of(type.shape).value());
  if (!std::ifstream(path, std::ios::binary)
           .read(reinterpret_cast<char*>(tensor.bytes()), tensor.byte_size())) {
    fail<InputError>("{} does not hold a {}", path, type);
  }
  return tensor;
}

/// A whole graph as one kernel, with its ports in device memory.
class Resident {
 public:
  Resident(const device::Device& device, const ir::Graph& graph, const std::vector<Value>& inputs)
      : is_cuda_(device.name().starts_with("cuda")),
        executable_(device.compile(graph)),
        kernel_(executable_->specialise({})),
        stream_(device.create_stream()) {
    const auto allocate = [&](std::size_t bytes) {
      return device::Region{buffers_.emplace_back(device.memory().allocate(bytes)).get()};
    };
    for (const Value& input : inputs) {
      inputs_.push_back(runtime::region_of(input.tensor()));
    }
    for (const ir::Port& port : graph.outputs()) {
      const ir::Type& type = graph.type(port.value);
      outputs_.push_back(allocate(storage_size(type.dtype, product(type.shape).value())));
    }
    scratch_ = allocate(kernel_->scratch_bytes());
  }

  /// Returns the milliseconds that all the runs took: on CUDA between device events, and otherwise
  /// by the host's clock, which adds one submission and one wait.
  double run(int count) {
#ifdef OFFRAMP_TIMER_HAS_CUDA
    if (is_cuda_) {
      return run_between_events(count);
    }
#endif
    const Stopwatch on_host;
    enqueue(count);
    stream_->wait(stream_->record());
    return on_host.seconds() * 1000;
  }

 private:
  void enqueue(int count) {
    for (int i = 0; i < count; ++i) {
      kernel_->enqueue(*stream_, {inputs_, outputs_, scratch_}, state_);
    }
  }

#ifdef OFFRAMP_TIMER_HAS_CUDA
  double run_between_events(int count) {
    const auto& stream = static_cast<const cuda::Stream&>(*stream_);
    const cuda::ContextScope scope(stream.gpu().context());
    const cuda::Owned<CUevent> start = stream.gpu().create_event(true);
    const cuda::Owned<CUevent> end = stream.gpu().create_event(true);
    cuda::check(cuda::driver().cuEventRecord(start.get(), stream.handle()), "time the runs");
    enqueue(count);
    cuda::check(cuda::driver().cuEventRecord(end.get(), stream.handle()), "time the runs");
    stream_->wait(stream_->record());
    float milliseconds = 0;
    cuda::check(cuda::driver().cuEventElapsedTime(&milliseconds, start.get(), end.get()),
                "time the runs");
    return milliseconds;
  }
#endif

  bool is_cuda_;
  std::unique_ptr<device::Executable> executable_;
  std::unique_ptr<device::Kernel> kernel_;
  std::vector<std::shared_ptr<Buffer>> buffers_;
  std::unique_ptr<device::Stream> stream_;
  std::unique_ptr<device::KernelState> state_;
  std::vector<device::Region> inputs_;
  std::vector<device::Region> outputs_;
  device::Region scratch_;
};

std::vector<Value> uploaded(const device::Device& device, const std::vector<Value>& inputs) {
  const std::unique_ptr<device::Stream> stream = device.create_stream();
  std::vector<Value> copies;
  for (const Value& input : inputs) {
    const Tensor& tensor = input.tensor();
    const std::shared_ptr<Buffer> buffer = device.memory().allocate(tensor.byte_size());
    stream->upload(tensor.bytes(), {buffer.get()}, tensor.byte_size());
    copies.emplace_back(Storage::make(buffer, 0, tensor.dtype(), tensor.shape(), tensor.strides()));
  }
  stream->wait(stream->record());
  return copies;
}

void serve(const runtime::Program& program, std::optional<Resident>& resident,
           const std::vector<Value>& inputs, const std::vector<Value>& on_gpu) {
  std::string command;
  for (int count = 0; std::cin >> command >> count;) {
    const bool replays = resident && command != "host";
    const Stopwatch on_host;
    for (int i = 0; !replays && i < count; ++i) {
      program.run(command == "host" ? inputs : on_gpu);
    }
    const double milliseconds = replays ? resident->run(count) : on_host.seconds() * 1000;
    std::cout << milliseconds / count << '\n' << std::flush;
  }
}

void time_model(const std::vector<std::string>& words) {
  formats::ImportOptions import;
  std::map<std::string, std::string> files;
  for (std::size_t i = 4; i < words.size(); i += 3) {
    import.shapes[words[i]] = parse_shape(words.at(i + 1));
    files[words[i]] = words.at(i + 2);
  }
  const Stopwatch loading;
  const auto environment = make_environment({.devices = {words.at(1)},
                                             .fallback = Fallback::Forbid,
                                             .precision = parse_precision(words.at(2))});
  ir::Graph graph = import_model(onnx::read_model(words[0], {}), import);
  environment->simplify(graph);
  const runtime::Program program(graph, environment);
  const double load_seconds = loading.seconds();

  std::vector<Value> inputs;
  for (const ir::Port& port : graph.inputs()) {
    inputs.emplace_back(read_raw(files.at(port.name), graph.type(port.value)));
  }
  program.run(inputs);
  const Tensor output = program.run(inputs).at(0).tensor().contiguous();
  std::ofstream(words.at(3), std::ios::binary)
      .write(reinterpret_cast<const char*>(output.bytes()), output.byte_size());
  const device::Device& device = *environment->devices.front();
  const std::vector<Value> on_gpu = uploaded(device, inputs);
  std::optional<Resident> resident;
  if (std::ranges::all_of(graph.nodes(),
                          [&](ir::NodeId id) { return graph.symbols_of(id).empty(); })) {
    resident.emplace(device, graph, on_gpu).run(3);
  }
  std::cout << load_seconds << '\n' << std::flush;
  serve(program, resident, inputs, on_gpu);
}

}  // namespace
}  // namespace offramp

int main(int argc, char** argv) {
  try {
    offramp::time_model({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "gpu_timer: " << error.what() << '\n';
    return 1;
  }
}
