#include "tools/cli/outputs.hpp"

#include <set>

#include "formats/overwriting.hpp"
#include "platform/draft_file.hpp"
#include "support/fail.hpp"

namespace offramp::cli {

void save(const std::string& path, std::string_view content) {
  DraftFile file(path);
  file.append(content);
  file.commit();
}

void protect_given_files(const Request& request, const std::string& output) {
  for (const std::string& argument : request.input_files) {
    // Only the model can say where NAME= ends, so every reading of NAME=FILE counts.
    std::size_t start = 0;
    do {
      refuse_to_overwrite(output, argument.substr(start), "the input file");
      start = argument.find('=', start) + 1;
    } while (start != 0);
  }
  for (const std::string& path : request.input_archives) {
    refuse_to_overwrite(output, path, "the input file");
  }
  refuse_to_overwrite(output, request.labels_file, "the file of labels");
  for (const std::string& path : request.op_libraries) {
    refuse_to_overwrite(output, path, "the library of ops");
  }
  for (const auto& [key, value] : request.options.options) {
    refuse_to_overwrite(output, value, fmt::format("the file of the option {},", key));
  }
}

void protect_inputs(const Request& request, const std::vector<std::string>& outputs) {
  namespace fs = std::filesystem;
  std::set<fs::path> written;
  for (const std::string& output : outputs) {
    refuse_to_overwrite_model(output, request.model);
    protect_given_files(request, output);
    std::error_code reported_by_the_write;
    const fs::path place =
        fs::weakly_canonical(fs::absolute(output, reported_by_the_write), reported_by_the_write);
    const bool is_file = !output.empty() && !fs::is_other(place, reported_by_the_write);
    if (is_file && !place.empty() && !written.insert(place).second) {
      fail<InputError>("two outputs would both be written to '{}'", output);
    }
  }
}

}  // namespace offramp::cli
