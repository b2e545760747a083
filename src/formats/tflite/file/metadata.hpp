#pragma once

#include <map>
#include <string>

namespace offramp::tflite {

/// Adds what one metadata buffer of a model says. Text is kept under the buffer's name. Of the
/// "TFLITE_METADATA" that Google's tools write, the descriptions and each input's normalisation are
/// kept. Other binary data is left out, and so is whatever is damaged: no run depends on it.
void add_metadata(const std::string& name, std::string_view bytes,
                  std::map<std::string, std::string>& metadata);

}  // namespace offramp::tflite
