#include "backends/cpu/quantized/integer_layer.hpp"

namespace offramp::cpu {

IntegerOutput::IntegerOutput(Planner& planner, const ir::Node& node, DType result,
                             const Epilogue& epilogue, const AxisOrder& order)
    : dtype_(result),
      encoding_(PlannedEncoding::of(planner, result, node.inputs[IntegerLayer::ResultScale],
                                    node.inputs[IntegerLayer::ResultZero])),
      epilogue_(epilogue.plan(planner, node.inputs[IntegerLayer::Bias],
                              std::span(node.inputs).subspan(IntegerLayer::EpilogueOperands),
                              order)),
      out_(planner.matrix_output(node.output(), order)) {}

SumWriter IntegerOutput::writer(const Frame& frame) const {
  return {&frame,
          &epilogue_,
          epilogue_.finish(frame),
          dtype_,
          encoding_.read(frame),
          frame.at<std::byte>(out_.location),
          out_.stride};
}

void SumWriter::prefetch(Index row, Index column, Index rows) const {
  // Rows that one block fills follow each other.
  constexpr Index cache_line = 64;
  if (stride > cache_line && (dtype == DType::UInt8 || dtype == DType::Int8)) {
    const Byte* start = static_cast<Byte*>(out) + row * stride + column;
#pragma GCC unroll 4
    for (Index i = 0; i < rows; ++i) {
      __builtin_prefetch(start + i * stride, 1);
    }
  }
}

void SumWriter::write(Rescaling& block, float* spare, Index row, Index column) const {
  const Index offset = row * stride + column;
  const IntegerKernels& kernels = *frame->target().integer_kernels;
  if (dtype == DType::Int32) {
    block.out_stride = stride;
    kernels.correct(block, static_cast<std::int32_t*>(out) + offset);
    return;
  }
  const bool is_real = dtype == DType::Float32;
  Byte* const bytes = is_real ? nullptr : static_cast<Byte*>(out) + offset;
  block.finish = finish.moved(row, column);
  block.encoding = encoding;
  if (!is_real && !epilogue->has_rest() && finish.residual == nullptr) {
    block.bytes = bytes;
    block.out_stride = stride;
    kernels.rescale(block);
    return;
  }
  block.reals = is_real ? static_cast<float*>(out) + offset : spare;
  block.out_stride = is_real ? stride : block.sums_stride;
  kernels.rescale(block);
  epilogue->apply_rest(*frame, row, column, block.rows, block.columns, block.reals,
                       block.out_stride);
  if (!is_real) {
    kernels.encode({spare, block.sums_stride, bytes, stride, block.rows, block.columns, encoding});
  }
}

}  // namespace offramp::cpu
