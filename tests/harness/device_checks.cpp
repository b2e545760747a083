#include "harness/device_checks.hpp"

#include "harness/guarded_device.hpp"
#include "harness/layers.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/softmax.hpp"
#include "passes/simplify.hpp"

namespace offramp::testing {

std::unique_ptr<runtime::Program> load_unguarded(const TestGraph& graph,
                                                 std::shared_ptr<device::Device> device) {
  const auto environment = std::make_shared<runtime::Environment>();
  environment->devices = {std::move(device)};
  environment->wanted_count = 1;
  environment->fallback = Fallback::Forbid;
  ir::Graph simplified = graph.graph();
  passes::simplify(simplified);
  return std::make_unique<runtime::Program>(std::move(simplified), environment);
}

std::unique_ptr<runtime::Program> load_on(const TestGraph& graph,
                                          std::shared_ptr<device::Device> device) {
  return load_unguarded(graph, guarded(std::move(device)));
}

void expect_bad_indices_are_reported(std::shared_ptr<device::Device> device) {
  TestGraph g;
  g.output(g.add(ir::Gather{0}, {g.weight({5, 8}), g.input({2}, DType::Int64, {-5, 4})}));
  const auto program = load_on(g, std::move(device));
  for (const std::int64_t bad : {std::int64_t{5}, std::int64_t{-6}, std::int64_t{1} << 40}) {
    const std::vector<Value> inputs = {Tensor::of<std::int64_t>({2}, {1, bad})};
    const std::string message = message_of<InputError>([&] { program->run(inputs); });
    EXPECT_TRUE(message.ends_with("node 'n0' (Gather): index " + std::to_string(bad) +
                                  " is out of range for an axis of size 5"))
        << message;
  }
  expect_matches_reference(*program, g, 0);
}

void expect_division_by_zero_is_reported(std::shared_ptr<device::Device> device) {
  TestGraph g;
  g.output(g.add(ir::Binary{ir::BinaryKind::Div},
                 {g.input({3}, DType::Int32, {1, 9}), g.input({3}, DType::Int32, {0, 0})}));
  const auto program = load_on(g, std::move(device));
  const std::string message = message_of<InputError>([&] { program->run(g.inputs(0)); });
  EXPECT_TRUE(message.ends_with("integer division by zero")) << message;
}

void expect_new_shapes_compile_nothing(std::shared_ptr<device::Device> device, Precision precision,
                                       const std::function<std::size_t()>& count_kernels) {
  TestGraph g;
  // After the first three, each size is 1 or leaves it, and `rows` becomes long enough to split.
  const Dim batch = g.symbol("batch", {1, 1, 1, 1, 3, 1, 2});
  const Dim width = g.symbol("width", {16, 24, 32, 9, 131, 70, 300});
  const Dim rows = g.symbol("rows", {900, 70, 33, 1, 1, 5000, 4100});
  const ir::ValueId image = conv(g, g.input({batch, 8, 3, width}), 16, square(3, 1, 1));
  ir::Builder b = g.builder();
  const ir::ValueId tokens = b.transpose(b.reshape(image, {batch, 1, 16, 3 * width}), {0, 1, 3, 2});
  const ir::ValueId mask = g.input({batch, 1, 1, 3 * width});
  const ir::ValueId features = linear(g, g.input({batch, rows, 16}), 32);
  g.output(g.add(ir::Reduce{ir::ReduceKind::Mean, {1}}, {features}));
  g.output(g.add(ir::Softmax{2}, {g.add(ir::Attention{0.25}, {tokens, tokens, tokens, mask})}));
  g.output(g.add(ir::Softmax{3}, {mask}));
  const std::size_t before = count_kernels();
  const auto program = load_unguarded(g, std::move(device));
  for (int run = 0; run < 3; ++run) {
    program->run(g.inputs(run));
  }
  const std::size_t prepared = count_kernels();
  EXPECT_GT(prepared, before);
  expect_matches_reference(*program, g, tolerance_of(precision));
  EXPECT_EQ(count_kernels(), prepared);
}

void expect_bytes_come_back(const device::Device& device, std::size_t mebibytes) {
  std::vector<std::uint32_t> sent(((mebibytes << 20) / 4) + 3);
  for (std::size_t i = 0; i < sent.size(); ++i) {
    sent[i] = static_cast<std::uint32_t>(i);
  }
  std::vector<std::uint32_t> received(sent.size());
  const std::size_t bytes = sent.size() * 4;
  const auto buffer = device.memory().allocate(bytes);
  const auto stream = device.create_stream();
  stream->upload(std::as_bytes(std::span(sent)).data(), {buffer.get()}, bytes);
  stream->download({buffer.get()}, std::as_writable_bytes(std::span(received)).data(), bytes);
  stream->wait(stream->record());
  EXPECT_TRUE(sent == received);
}

void expect_unaligned_ports_work(const device::Device& device, std::int64_t rows,
                                 double most_seconds) {
  constexpr std::int64_t columns = 1024;
  TestGraph g;
  g.output(g.add(ir::Softmax{1}, {linear(g, g.input({rows, 8}), columns)}));
  const Tensor x = g.inputs(0)[0].tensor();
  const Tensor found(DType::Float32, {rows, columns});
  const auto executable = device.compile(g.graph());
  const auto kernel = executable->specialise({});
  const auto ports = device.memory().allocate(x.byte_size() + found.byte_size() + 8);
  const auto scratch = device.memory().allocate(kernel->scratch_bytes());
  const device::Region input{ports.get(), 4};
  const device::Region output{ports.get(), x.byte_size() + 8};
  std::vector<double> seconds(kernel->steps().size());

  const auto stream = device.create_stream();
  std::unique_ptr<device::KernelState> state;
  stream->upload(x.bytes(), input, x.byte_size());
  kernel->enqueue(*stream, {{&input, 1}, {&output, 1}, {scratch.get()}, seconds}, state);
  stream->download(output, found.bytes(), found.byte_size());
  stream->wait(stream->record());

  const auto expected = compile(g.graph(), {.devices = {"reference"}})->run(g.inputs(0));
  EXPECT_TRUE(matches(found, expected[0].tensor(), tolerance_of(Precision::Fp32)));
  ASSERT_EQ(seconds.size(), 2);
  for (const double time : seconds) {
    EXPECT_GT(time, 0);
    EXPECT_LT(time, most_seconds);
  }
}

}  // namespace offramp::testing
