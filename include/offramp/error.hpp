#pragma once

#include <stdexcept>

#include "offramp/export.hpp"

namespace offramp {

/// The base of everything Offramp throws. A model stays usable after any error.
class OFFRAMP_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The model is unreadable or malformed.
class OFFRAMP_API ModelError : public Error {
 public:
  using Error::Error;
};

/// The caller's inputs or options do not fit the model.
class OFFRAMP_API InputError : public Error {
 public:
  using Error::Error;
};

/// The model is valid, but Offramp, or the devices it may use, cannot run it.
class OFFRAMP_API UnsupportedError : public Error {
 public:
  using Error::Error;
};

/// A device is missing, failed, or ran out of memory.
class OFFRAMP_API DeviceError : public Error {
 public:
  using Error::Error;
};

/// The caller stopped the run.
class OFFRAMP_API CancelledError : public Error {
 public:
  using Error::Error;
};

}  // namespace offramp
