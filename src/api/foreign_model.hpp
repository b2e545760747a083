#pragma once

#include "formats/document.hpp"
#include "runtime/environment.hpp"

namespace offramp {

/// A model in a vendor's own format, which only that vendor's back end can run.
struct ForeignModel {
  std::shared_ptr<const runtime::Environment> environment;
  formats::DocumentPtr document;
};

/// "auto" means "openvino" here.
ForeignModel read_openvino_ir(const ModelSource& source, Options options);

}  // namespace offramp
