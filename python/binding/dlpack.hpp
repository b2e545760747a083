#pragma once

#include <nanobind/nanobind.h>

#include "offramp/tensor.hpp"

// Tensors on a CUDA device, to and from the capsules of DLPack.

namespace offramp::python {

/// The tensor keeps the producer's memory alive.
Tensor from_dlpack(nanobind::handle capsule, bool to_write);

nanobind::object to_dlpack(const Tensor& tensor);

}  // namespace offramp::python
