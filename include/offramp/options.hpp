#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "offramp/custom_op.hpp"
#include "offramp/export.hpp"
#include "offramp/value.hpp"

namespace offramp {

/// What happens when none of the named devices takes a node, so that the CPU has to.
enum class Fallback : std::uint8_t {
  Allow,
  Warn,    ///< One line on standard error, once.
  Forbid,  ///< An UnsupportedError.
};

/// The lowest precision in which a device may compute float32 values. A device that lacks it stays
/// in float32. Inputs and outputs always keep the model's own types.
enum class Precision : std::uint8_t { Fp32, Tf32, Fp16, Bf16 };

/// How an image of any size is brought to the size that a model takes.
enum class Resizing : std::uint8_t {
  None,
  Stretch,    ///< Scales each axis on its own.
  Crop,       ///< Scales the largest part in the middle that has the model's proportions.
  Letterbox,  ///< Keeps the proportions, centres the image, and pads the rest.
};

OFFRAMP_API std::string_view to_string(Fallback fallback);
OFFRAMP_API std::string_view to_string(Precision precision);
/// These throw an InputError that lists the valid words.
OFFRAMP_API Fallback parse_fallback(std::string_view word);
OFFRAMP_API Precision parse_precision(std::string_view word);
OFFRAMP_API Resizing parse_resizing(std::string_view word);

/// Bounds on what a model file may ask for, set above what real models need.
struct Limits {
  /// How deep subgraphs and functions may nest.
  int max_nesting = 64;
  /// The largest single tensor or arena, in bytes. Zero means physical memory, or the cgroup's
  /// limit if that is less.
  std::size_t max_allocation = 0;
  /// The most bytes that the arenas of all runs may hold together, on all devices. Runs that do not
  /// fit side by side take turns. Zero means no bound.
  std::size_t max_memory = 0;
};

/// How images become a float input of the form [N, C, ...] or [N, H, W, C]. They are resized, their
/// channels are swapped, and they are normalised, all on the device as part of the graph.
struct Preprocessing {
  /// The type in which the images arrive.
  DType dtype = DType::UInt8;
  /// Whether they arrive as [N, H, W, C].
  bool channels_last = true;
  /// Turns RGB into BGR, or the reverse.
  bool swap_channels = false;
  /// The input is `(image - mean) / std * scale`. Each is empty, one number, or one per channel.
  std::vector<double> mean = {};
  std::vector<double> scale = {};
  std::vector<double> std = {};
  /// With this, images may have any size. `Options::shapes` pins the model's size if that is open.
  Resizing resize = Resizing::None;
  /// The pixel value around a letterboxed image.
  double pad = 114;
  /// Resizing is bilinear: with antialiasing as in Pillow, or without as in OpenCV.
  bool antialias = true;
};

struct Options {
  /// In order of preference, such as {"cuda:1", "cpu"}. "auto" takes the best hardware present.
  std::vector<std::string> devices = {"auto"};
  Fallback fallback = Fallback::Warn;
  Precision precision = Precision::Fp32;
  /// CPU threads for one run. Zero means the cores that this process may really use.
  int threads = 0;
  /// Any named values, inner ones too; only what they need is run. Empty means the model's own.
  std::vector<std::string> outputs = {};
  /// Pins the open dimensions of inputs.
  std::map<std::string, Shape> shapes = {};
  bool optimize = true;
  /// Per-device settings, such as {"cpu.winograd", "false"}. An unknown key is an error.
  std::map<std::string, std::string> options = {};
  Limits limits = {};
  /// By input.
  std::map<std::string, Preprocessing> preprocess = {};
  /// Passes to skip, by name; and "fusion", which makes every node run on its own.
  std::vector<std::string> disable = {};
  /// Names of nodes, or op types, that `precision` does not apply to.
  std::vector<std::string> keep_fp32 = {};
  /// Names of nodes, or op types, that run on the CPU. That is no fallback.
  std::vector<std::string> keep_on_cpu = {};
  std::vector<CustomOp> custom_ops = {};
};

struct RunOptions {
  /// Polled between steps and loop iterations; true ends the run with a CancelledError.
  std::function<bool()> should_stop = {};
  /// Tensors to write some outputs into, on the host or on a device of the model. Each must have
  /// the output's type and shape.
  NamedValues outputs = {};
  /// Whether the other outputs are given in the device's memory rather than the host's.
  bool on_device = false;
  /// The stream, such as a cudaStream_t, on which the caller has been using the device tensors. The
  /// run starts after the work that is queued there, and is complete when it returns.
  void* stream = nullptr;
};

}  // namespace offramp
