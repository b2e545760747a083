#include <gtest/gtest.h>

#include <offramp/offramp.hpp>
#include <protozero/pbf_writer.hpp>

namespace {

using offramp::Tensor;
using protozero::pbf_writer;

/// Writes a ValueInfoProto for float[n] into `field` of the graph.
void add_port(pbf_writer& graph, int field, const char* name) {
  pbf_writer info(graph, field);
  info.add_string(1, name);
  pbf_writer type(info, 2);
  pbf_writer tensor(type, 1);
  tensor.add_int32(1, 1);
  pbf_writer shape(tensor, 2);
  pbf_writer(shape, 1).add_string(2, "n");
}

/// y = Relu(x), by the field numbers of onnx.proto.
offramp::Model load_relu(const offramp::Options& options = {.devices = {"cpu"}}) {
  std::string bytes;
  {
    pbf_writer model(bytes);
    model.add_int64(1, 10);
    pbf_writer(model, 8).add_int64(2, 21);
    pbf_writer graph(model, 7);
    {
      pbf_writer node(graph, 1);
      node.add_string(1, "x");
      node.add_string(2, "y");
      node.add_string(4, "Relu");
    }
    add_port(graph, 11, "x");
    add_port(graph, 12, "y");
  }
  return offramp::load(std::as_bytes(std::span(bytes)), options);
}

std::vector<float> y_of(const offramp::NamedValues& outputs) {
  const std::span<float> values = outputs.at("y").tensor().data<float>();
  return {values.begin(), values.end()};
}

TEST(Api, DescribesAndRunsAModel) {
  const offramp::Model model = load_relu();
  ASSERT_EQ(model.inputs().size(), 1U);
  EXPECT_EQ(model.inputs()[0].shape, std::vector<offramp::Dimension>{"n"});
  EXPECT_EQ(model.outputs()[0].dtype, offramp::DType::Float32);
  EXPECT_EQ(y_of(model.run({{"x", Tensor::of<float>({2}, {-1, 2})}})), (std::vector<float>{0, 2}));
  EXPECT_EQ(model.explain().partitions.at(0).device, "cpu");
}

TEST(Api, ReadsTheCallersMemoryThroughStrides) {
  const std::vector<float> memory = {1, 9, -2, 9, 3};
  const Tensor x = Tensor::borrow(offramp::DType::Float32, {3}, &memory.back(), {-2});
  EXPECT_EQ(y_of(load_relu().run({{"x", x}})), (std::vector<float>{3, 0, 1}));
}

TEST(Api, RequestsFinishEvenIfTheModelGoesFirst) {
  std::vector<std::future<offramp::NamedValues>> futures;
  {
    const offramp::Model model = load_relu();
    for (int i = 0; i < 1000; ++i) {
      futures.push_back(model.submit({{"x", Tensor::of<double>({1}, {1.0 * i})}}));
    }
    futures.push_back(model.submit({}));
  }
  for (int i = 0; i < 1000; ++i) {
    ASSERT_EQ(y_of(futures[i].get()).at(0), i);
  }
  EXPECT_THROW(futures.back().get(), offramp::InputError);
}

TEST(Api, ErrorsKeepTheirTypesAcrossTheLibraryBoundary) {
  EXPECT_THROW(offramp::load("no such file.onnx"), offramp::ModelError);
  EXPECT_THROW(load_relu({.devices = {"abacus"}}), offramp::DeviceError);
  EXPECT_THROW(load_relu().run({{"x", Tensor::of<float>({1}, {1})}}, {[] { return true; }}),
               offramp::CancelledError);
}

}  // namespace
