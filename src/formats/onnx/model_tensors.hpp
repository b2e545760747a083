#pragma once

#include <functional>

#include "formats/onnx/model.hpp"

// Every tensor that a part of a model holds, those of nested graphs included.

namespace offramp::onnx {

using TensorVisitor = std::function<void(const Tensor&)>;

void for_each_tensor(const Attribute& attribute, const TensorVisitor& visit);
void for_each_tensor(const FunctionDef& function, const TensorVisitor& visit);
void for_each_tensor(const ModelFile& model, const TensorVisitor& visit);

}  // namespace offramp::onnx
