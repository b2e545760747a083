#include "offramp/quantize.hpp"

#include "tools/cli/inputs.hpp"
#include "tools/cli/outputs.hpp"
#include "tools/cli/print.hpp"
#include "tools/cli/progress.hpp"

namespace offramp::cli {

void quantize(const Request& request) {
  protect_given_files(request, request.output_file);
  const Calibration calibration =
      request.calibration_folder ? Calibration(std::filesystem::path(*request.calibration_folder))
                                 : Calibration();
  const QuantizeReport report = with_progress("quantising", [&] {
    return offramp::quantize(request.model, request.output_file, calibration, request.quantizing,
                             options_in_model_order(request));
  });
  print_text(request.json ? to_json(report) + '\n' : to_string(report));
}

}  // namespace offramp::cli
