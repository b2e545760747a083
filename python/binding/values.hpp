#pragma once

#include <nanobind/nanobind.h>

#include <deque>
#include <string_view>

#include "offramp/value.hpp"

// Values cross the binding in a neutral form, which offramp/_values.py makes and takes apart:
//
//   tensor     (dtype number, shape, data)   data: a buffer, or for strings a list of bytes
//   sequence   a list
//   map        {"keys": tensor, "values": tensor}
//   nothing    None

namespace offramp::python {

/// Holds the buffers that tensors borrow. It must be destroyed with the GIL held.
class Borrowed {
 public:
  Borrowed() = default;
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed();

  Value to_value(nanobind::handle object);

 private:
  Tensor to_tensor(nanobind::handle object);

  std::deque<Py_buffer> buffers_;
};

nanobind::object from_value(const Value& value);

/// Names in a model need not be UTF-8; these two keep every byte.
nanobind::str to_python(std::string_view text);
std::string from_python(nanobind::handle text);

}  // namespace offramp::python
