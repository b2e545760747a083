#pragma once

#include "formats/onnx/file/message.hpp"
#include "formats/onnx/model.hpp"

namespace offramp::onnx {

/// Reads a ValueInfoProto.
PortDef read_port(Message message);
/// Reads a TypeProto, as a port without a name.
PortDef read_type(Message message);

}  // namespace offramp::onnx
