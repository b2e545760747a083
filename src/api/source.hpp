#pragma once

#include <string>

#include "formats/open.hpp"

namespace offramp {

/// What errors about this model begin with.
std::string describe(const ModelSource& source);

/// Checks the custom ops, and the names of nodes, that the options give.
formats::ImportOptions import_options(const formats::Document& document, const Options& options);

/// `load`, for bytes that stay where they are.
Model load_in_place(const std::shared_ptr<Buffer>& bytes, const formats::ExternalFiles& external,
                    const Options& options);

/// `load`, for a document that the caller goes on using. All its weights stay in memory.
Model load_document(const formats::DocumentPtr& document, const Options& options);

}  // namespace offramp
