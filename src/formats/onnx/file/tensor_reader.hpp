#pragma once

#include "formats/onnx/file/message.hpp"
#include "formats/onnx/model.hpp"

namespace offramp::onnx {

class Origin;

/// Throws unless `code` is one of ONNX's element types.
DType dtype_from_code(std::int64_t code);

/// Turns the tensor messages of one file into tensors, without copying raw or external data.
class TensorReader {
 public:
  TensorReader(Origin& origin, std::size_t max_allocation)
      : origin_(&origin), max_allocation_(max_allocation) {}

  Initializer read(Message message);
  Initializer read_sparse(Message message);

 private:
  struct Stored;

  Tensor materialize(const Stored& stored);
  Tensor external_tensor(const Stored& stored, DType dtype);

  Origin* origin_;
  std::size_t max_allocation_;
};

}  // namespace offramp::onnx
