#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <sstream>

#include "api/options/table.hpp"
#include "offramp/devices.hpp"
#include "offramp/error.hpp"
#include "support/format.hpp"
#include "tools/cli/commands.hpp"

namespace offramp::cli {
namespace {

constexpr int exit_failed = 1;
constexpr int exit_bad_usage = 2;

using Words = std::vector<std::string>;

/// Splits NAME=SIZES at the last '=', since a name may hold one.
std::pair<std::string, Shape> parse_shape(const std::string& text) {
  const std::size_t equals = text.rfind('=');
  const auto malformed = [&] {
    return CLI::ValidationError("--shape", "expected NAME=1,3,224,224, found '" + text + "'");
  };
  if (equals == std::string::npos) {
    throw malformed();
  }
  Shape shape;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data() + equals + 1; at != end;) {
    const auto [next, error] = std::from_chars(at, end, shape.emplace_back());
    if (error != std::errc() || shape.back() < 0 || (next != end && *next != ',' && *next != 'x')) {
      throw malformed();
    }
    at = next == end ? end : next + 1;
  }
  return {text.substr(0, equals), shape};
}

std::pair<std::string, std::string> parse_setting(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos) {
    throw CLI::ValidationError("--option", "expected DEVICE.NAME=VALUE, found '" + text + "'");
  }
  return {text.substr(0, equals), text.substr(equals + 1)};
}

/// An option that may be repeated, and takes one word each time so that MODEL can follow it.
CLI::Option* add_repeated(CLI::App& command, const std::string& name, const std::string& form,
                          const std::string& help, const std::function<void(const Words&)>& take) {
  return command.add_option_function<Words>(name, take, help)
      ->allow_extra_args(false)
      ->type_name(form);
}

void add_choice(CLI::App& command, const std::string& name, const Words& choices,
                const std::string& help, const std::function<void(const std::string&)>& take) {
  command.add_option_function<std::string>(name, take, help)->check(CLI::IsMember(choices));
}

/// Sets a member of the options table. What the table refuses is bad usage.
void set(Request& request, const std::string& key, const nlohmann::ordered_json& value) {
  try {
    read_options({{key, value}}, {}, request.options);
  } catch (const InputError& error) {
    throw CLI::ValidationError(error.what());
  }
}

void add_names(CLI::App& command, const std::string& name, const std::string& help,
               Request& request, const std::string& key) {
  add_repeated(command, name, "NAME,...", help, [&request, key](const Words& given) {
    set(request, key, given);
  })->delimiter(',');
}

void add_limit(CLI::App& command, const std::string& name, const std::string& help,
               Request& request, const std::string& key) {
  command.add_option_function<std::uint64_t>(
      name, [&request, key](std::uint64_t given) { set(request, "limits", {{key, given}}); }, help);
}

void add_device_options(CLI::App& command, Request& request) {
  add_names(command, "-d,--device", "In order of preference (default auto)", request, "devices");
  add_choice(command, "--fallback", {"allow", "warn", "forbid"},
             "When the named devices decline a node (default warn)",
             [&](const std::string& word) { set(request, "fallback", word); });
  add_choice(command, "--precision", {"fp32", "tf32", "fp16", "bf16"},
             "The lowest in which a device may compute (default fp32)",
             [&](const std::string& word) { set(request, "precision", word); });
  command
      .add_option_function<unsigned>(
          "--threads", [&](unsigned count) { set(request, "threads", count); },
          "CPU threads (default: the usable cores)")
      ->check(CLI::Range(1, 4096));
  add_repeated(command, "--option", "KEY=VALUE",
               "A device's setting, as in cpu.winograd=false, or any option of load",
               [&](const Words& texts) {
                 for (const std::string& text : texts) {
                   const auto [key, value] = parse_setting(text);
                   set_option(key, value, request.options);
                 }
               });
  add_names(command, "--keep-fp32", "Nodes or op types that --precision does not apply to", request,
            "keep_fp32");
  add_names(command, "--keep-on-cpu", "Nodes or op types that run on the CPU", request,
            "keep_on_cpu");
  add_limit(command, "--max-memory", "The most working memory, in bytes (default: no bound)",
            request, "max_memory");
}

void add_pass_options(CLI::App& command, Request& request) {
  command.add_flag_callback(
      "--no-optimize", [&] { set(request, "optimize", false); },
      "Keeps the graph as the file has it");
  add_names(command, "--disable", "Passes to skip, or fusion", request, "disable");
}

/// Such as 0.5 or 1/255.
double parse_fraction(const std::string& option, const std::string& text) {
  const std::size_t slash = text.find('/');
  double numerator = 0;
  double denominator = 1;
  std::istringstream above(text.substr(0, slash));
  std::istringstream below(slash == std::string::npos ? "1" : text.substr(slash + 1));
  above >> numerator;
  below >> denominator;
  if (!above || !below || !above.eof() || !below.eof() || denominator == 0) {
    throw CLI::ValidationError(option,
                               "expected a number such as 0.5 or 1/255, found '" + text + "'");
  }
  return numerator / denominator;
}

void add_preprocessing_options(CLI::App& command, Request& request) {
  Preprocessing& steps = request.image_steps;
  const auto add_numbers = [&](const std::string& name, const char* help,
                               std::vector<double>& numbers) {
    add_repeated(command, name, "NUMBER,...", help, [&request, &numbers, name](const Words& texts) {
      request.preprocesses = true;
      for (const std::string& text : texts) {
        numbers.push_back(parse_fraction(name, text));
      }
    })->delimiter(',');
  };
  add_choice(command, "--resize", {"stretch", "crop", "letterbox"},
             "Brings images to the model's size",
             [&](const std::string& word) { steps.resize = parse_resizing(word); });
  command
      .add_option("--pad", steps.pad, "The pixel value around a letterboxed image (default 114)")
      ->check(CLI::Range(0, 255));
  command.add_flag_callback(
      "--no-antialias", [&] { steps.antialias = false; }, "Scales as OpenCV does, not as Pillow");
  command.add_flag_callback(
      "--preprocess", [&] { request.preprocesses = true; },
      "Makes the model take uint8 images, channels last");
  command.add_flag_callback(
      "--swap-channels", [&] { request.preprocesses = steps.swap_channels = true; },
      "Likewise, and turns RGB into BGR");
  add_numbers(
      "--mean",
      "Likewise, and subtracts this from pixels of 0 to 255: one number, or one per channel",
      steps.mean);
  add_numbers("--std", "Likewise, and then divides by this", steps.std);
  add_numbers("--scale", "Likewise, and then multiplies by this, such as 1/255", steps.scale);
}

void add_model_options(CLI::App& command, Request& request) {
  Options& options = request.options;
  command.add_option("MODEL", request.model, "An ONNX or TFLite file")->required();
  add_repeated(command, "--shape", "NAME=SIZES", "Pins an input's shape, as in x=1,3,224,224",
               [&](const Words& texts) {
                 for (const std::string& text : texts) {
                   options.shapes.insert(parse_shape(text));
                 }
               });
  add_names(command, "--outputs", "The values to compute, inner ones too", request, "outputs");
  add_repeated(command, "--ops", "LIBRARY", "A shared library of custom ops",
               [&](const Words& paths) {
                 request.op_libraries = paths;
                 for (const std::string& path : paths) {
                   const std::vector<CustomOp> ops = load_ops(path);
                   options.custom_ops.insert(options.custom_ops.end(), ops.begin(), ops.end());
                 }
               });
  add_preprocessing_options(command, request);
  add_limit(command, "--max-allocation",
            "The largest tensor or arena, in bytes (default: the usable memory)", request,
            "max_allocation");
  add_limit(command, "--max-nesting", "How deep subgraphs and functions may nest (default 64)",
            request, "max_nesting");
}

void add_load_options(CLI::App& command, Request& request) {
  add_model_options(command, request);
  add_device_options(command, request);
  add_pass_options(command, request);
}

void add_input_options(CLI::App& command, Request& request) {
  add_repeated(command, "-i,--input", "NAME=FILE",
               "A .npy, .npz, ONNX .pb or image file; NAME= is optional if there is one input",
               [&](const Words& files) { request.input_files = files; });
  add_repeated(command, "--inputs", "FILE", "A .npz file of inputs by name",
               [&](const Words& files) { request.input_archives = files; });
}

void add_result_options(CLI::App& command, Request& request) {
  command.add_option("-o,--output", request.output_file,
                     "Saves the outputs as .npz, or a single one as .npy, .png, .jpg or .bmp");
  command.add_option("--top", request.top, "Prints this many of each output's largest values")
      ->check(CLI::Range(1, 1 << 30));
  command.add_option("--labels", request.labels_file, "Names the classes for --top, one to a line")
      ->type_name("FILE");
}

void add_timing_options(CLI::App& command, Request& request) {
  command.add_option("--runs", request.runs, "How many runs to time")
      ->check(CLI::Range(1, 1 << 30));
  command.add_option("--seconds", request.seconds, "Or for how long to time (default 2)")
      ->check(CLI::Range(0.0, 1e6));
}

void add_quantizing_options(CLI::App& command, Request& request) {
  QuantizeOptions& settings = request.quantizing;
  command.add_option("-o,--output", request.output_file, "The .onnx file to write")->required();
  command
      .add_option("--calibration", request.calibration_folder,
                  "A folder with a .npz, .npy or image file for each sample")
      ->type_name("DIR");
  command.add_flag("--dynamic", settings.dynamic, "Each run finds its ranges; for transformers");
  add_choice(command, "--method", {"auto", "histogram", "minmax"},
             "How ranges follow from the samples (default auto: the better of the two)",
             [&](const std::string& word) {
               settings.method = word == "minmax"      ? CalibrationMethod::MinMax
                                 : word == "histogram" ? CalibrationMethod::Histogram
                                                       : CalibrationMethod::Auto;
             });
  command.add_flag_callback(
      "--per-tensor", [&] { settings.per_channel = false; },
      "One scale for all of a layer's weights");
  command
      .add_option("--weight-bits", settings.weight_bits,
                  "7 or 8 (default: 7, and 8 for depthwise convolutions); or 4, in blocks")
      ->check(CLI::IsMember({4, 7, 8}));
  const auto add_dtype = [&](const char* name, const char* help, DType& dtype) {
    add_choice(
        command, name, {"float32", "int8", "uint8"}, help, [&dtype](const std::string& word) {
          dtype = word == "int8" ? DType::Int8 : word == "uint8" ? DType::UInt8 : DType::Float32;
        });
  };
  add_dtype("--input-dtype", "What float inputs become (default float32)", settings.input_dtype);
  add_dtype("--output-dtype", "What float outputs become (default float32)", settings.output_dtype);
  command.add_option("--exclude", settings.exclude, "Nodes or op types that stay in float")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("NAME");
  command.add_option("--max-error", settings.max_error,
                     "Leaves the worst layers in float until the relative error is at most this");
}

/// An option whose file is optional, and otherwise standard output.
void add_report_form(CLI::App& command, const std::string& name, std::string& file,
                     const std::string& help) {
  command.add_option(name, file, help)->type_name("[FILE]")->expected(0, 1)->default_str("-");
}

int run_command_line(int argc, char** argv) {
  CLI::App app("Runs ONNX and TFLite models on the best devices for them.", "offramp");
  app.set_version_flag("--version", std::string(version()));
  app.require_subcommand(1);

  Request request;
  void (*chosen)(const Request&) = nullptr;
  const auto add = [&](const char* name, const char* help, void (*action)(const Request&),
                       std::initializer_list<void (*)(CLI::App&, Request&)> groups) {
    CLI::App* command = app.add_subcommand(name, help);
    for (const auto group : groups) {
      group(*command, request);
    }
    command->add_flag("--json", request.json, "Prints JSON");
    return command->callback([&chosen, action] { chosen = action; });
  };
  add("run", "Runs a model on inputs from files", run,
      {add_load_options, add_input_options, add_result_options});
  add("bench", "Times loading and running; makes up inputs that are not given", bench,
      {add_load_options, add_input_options, add_timing_options});
  add("devices", "Lists every back end: available, or why not", devices, {});
  add("inspect", "Shows each node's shapes, arithmetic and weights, without running", inspect,
      {add_model_options});
  CLI::App* explaining =
      add("explain", "Shows what runs where, and why", explain, {add_load_options});
  add_report_form(*explaining, "--dot", request.dot_file,
                  "Saves the graph for Graphviz, or prints it");
  add_report_form(*explaining, "--html", request.html_file,
                  "Saves a page with the graph, or prints it");
  CLI::App* profiling = add("profile", "Times each step of a run", profile,
                            {add_load_options, add_input_options, add_timing_options});
  add_report_form(*profiling, "--trace", request.trace_file,
                  "Saves a trace for Perfetto, or prints it");
  add_report_form(*profiling, "--html", request.html_file,
                  "Saves a page with the graph coloured by time, or prints it");
  profiling->add_flag("--steps", request.lists_steps, "Lists every step instead of a summary");
  CLI::App* verifying =
      add("verify", "Compares a device with the reference, and finds the first node that differs",
          verify, {add_load_options, add_input_options});
  verifying->add_option("--tolerance", request.tolerance,
                        "A share of each value's largest magnitude (default: by precision)");
  verifying->add_option("-o,--output", request.output_file,
                        "Where to save a model that shows a fault (default: MODEL.repro.onnx)");
  add("optimize", "Writes the simplified graph as standard ONNX", optimize,
      {add_model_options, add_pass_options})
      ->add_option("-o,--output", request.output_file, "An .onnx file, or .pbtxt for text")
      ->required();
  add("quantize", "Writes the model in 8 or 4 bits, as ONNX, and reports what that costs", quantize,
      {add_model_options, add_device_options, add_quantizing_options});
  app.add_subcommand("serve", "Serves models over HTTP; needs the Python package's serve extra");
  app.add_subcommand("chat", "Talks with a language model; needs the Python package's text extra");
  if (argc > 1 && (std::string_view(argv[1]) == "serve" || std::string_view(argv[1]) == "chat")) {
    run_python_command({argv + 1, argv + argc});
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : exit_bad_usage;
  }
  chosen(request);
  if (std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
  return 0;
}

}  // namespace
}  // namespace offramp::cli

int main(int argc, char** argv) {
  try {
    return offramp::cli::run_command_line(argc, argv);
  } catch (const offramp::cli::ReportedFailure&) {
    return offramp::cli::exit_failed;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "offramp: error: %s\n", error.what());
    return offramp::cli::exit_failed;
  } catch (...) {
    std::fputs("offramp: error: a custom op threw something that is no std::exception\n", stderr);
    return offramp::cli::exit_failed;
  }
}
