#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>

#include "cli/commands.hpp"
#include "offramp/devices.hpp"
#include "support/format.hpp"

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

void add_load_options(CLI::App& command, Request& request) {
  Options& options = request.options;
  command.add_option("MODEL", request.model, "An ONNX file")->required();
  add_repeated(command, "-d,--device", "NAME,...", "In order of preference (default auto)",
               [&](const Words& names) { options.devices = names; })
      ->delimiter(',');
  add_choice(command, "--fallback", {"allow", "warn", "forbid"},
             "When the named devices decline a node (default warn)",
             [&](const std::string& word) { options.fallback = parse_fallback(word); });
  add_choice(command, "--precision", {"fp32", "tf32", "fp16", "bf16"},
             "The lowest in which a device may compute (default fp32)",
             [&](const std::string& word) { options.precision = parse_precision(word); });
  command.add_option("--threads", options.threads, "CPU threads (default: the usable cores)")
      ->check(CLI::Range(1, 4096));
  add_repeated(command, "--shape", "NAME=SIZES", "Pins an input's shape, as in x=1,3,224,224",
               [&](const Words& texts) {
                 for (const std::string& text : texts) {
                   options.shapes.insert(parse_shape(text));
                 }
               });
  add_repeated(command, "--outputs", "NAME,...", "The values to compute, inner ones too",
               [&](const Words& names) { options.outputs = names; })
      ->delimiter(',');
  add_repeated(command, "--option", "KEY=VALUE", "A device's setting, as in cpu.winograd=false",
               [&](const Words& texts) {
                 for (const std::string& text : texts) {
                   options.options.insert(parse_setting(text));
                 }
               });
  command.add_flag_callback(
      "--no-optimize", [&] { options.optimize = false; }, "Runs the graph as the file has it");
  command.add_option("--max-allocation", options.limits.max_allocation,
                     "The largest tensor or arena, in bytes (default: the machine's memory)");
  command.add_option("--max-nesting", options.limits.max_nesting,
                     "How deep subgraphs and functions may nest (default 64)");
}

void add_input_options(CLI::App& command, Request& request) {
  add_repeated(command, "-i,--input", "NAME=FILE",
               "A .npy, ONNX .pb, PNG or JPEG file; NAME= is optional if there is one input",
               [&](const Words& files) { request.input_files = files; });
  add_repeated(command, "--inputs", "FILE", "A .npz file of inputs by name",
               [&](const Words& files) { request.input_archives = files; });
}

void add_timing_options(CLI::App& command, Request& request) {
  command.add_option("--runs", request.runs, "How many runs to time")
      ->check(CLI::Range(1, 1 << 30));
  command.add_option("--seconds", request.seconds, "Or for how long to time (default 2)")
      ->check(CLI::Range(0.0, 1e6));
}

int run_command_line(int argc, char** argv) {
  CLI::App app("Runs ONNX models on the best devices for them.", "offramp");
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
  add("run", "Runs a model on inputs from files", run, {add_load_options, add_input_options})
      ->add_option("-o,--output", request.output_file, "Saves the outputs as .npz");
  add("bench", "Times loading and running; makes up inputs that are not given", bench,
      {add_load_options, add_input_options, add_timing_options});
  add("devices", "Lists every back end: available, or why not", devices, {});
  add("explain", "Shows what runs where, and why", explain, {add_load_options});
  add("profile", "Times each step of a run", profile,
      {add_load_options, add_input_options, add_timing_options});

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
  } catch (const std::exception& error) {
    std::fprintf(stderr, "offramp: error: %s\n", error.what());
    return offramp::cli::exit_failed;
  }
}
