#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "backends/openvino/c_api.hpp"
#include "ir/type.hpp"
#include "offramp/error.hpp"
#include "platform/shared_library.hpp"
#include "support/fail.hpp"

namespace offramp::openvino {

struct Api {
  SharedLibrary library;
  OFFRAMP_LIBRARY_FUNCTION(ov_get_last_err_msg);
  OFFRAMP_LIBRARY_FUNCTION(ov_free);
  OFFRAMP_LIBRARY_FUNCTION(ov_get_openvino_version);
  OFFRAMP_LIBRARY_FUNCTION(ov_version_free);
  OFFRAMP_LIBRARY_FUNCTION(ov_core_create);
  OFFRAMP_LIBRARY_FUNCTION(ov_core_free);
  OFFRAMP_LIBRARY_FUNCTION(ov_core_add_extension);
  OFFRAMP_LIBRARY_FUNCTION(ov_core_get_available_devices);
  OFFRAMP_LIBRARY_FUNCTION(ov_available_devices_free);
  OFFRAMP_LIBRARY_FUNCTION(ov_core_get_property);
  OFFRAMP_LIBRARY_FUNCTION(ov_core_set_property);
  OFFRAMP_LIBRARY_FUNCTION(ov_core_read_model);
  OFFRAMP_LIBRARY_FUNCTION(ov_core_read_model_from_memory_buffer);
  OFFRAMP_LIBRARY_FUNCTION(ov_core_compile_model);
  OFFRAMP_LIBRARY_FUNCTION(ov_core_import_model);
  OFFRAMP_LIBRARY_FUNCTION(ov_model_free);
  OFFRAMP_LIBRARY_FUNCTION(ov_model_inputs_size);
  OFFRAMP_LIBRARY_FUNCTION(ov_model_outputs_size);
  OFFRAMP_LIBRARY_FUNCTION(ov_model_const_input_by_index);
  OFFRAMP_LIBRARY_FUNCTION(ov_model_const_output_by_index);
  OFFRAMP_LIBRARY_FUNCTION(ov_model_reshape_by_port_indexes);
  OFFRAMP_LIBRARY_FUNCTION(ov_output_const_port_free);
  OFFRAMP_LIBRARY_FUNCTION(ov_port_get_any_name);
  OFFRAMP_LIBRARY_FUNCTION(ov_port_get_element_type);
  OFFRAMP_LIBRARY_FUNCTION(ov_port_get_partial_shape);
  OFFRAMP_LIBRARY_FUNCTION(ov_partial_shape_free);
  OFFRAMP_LIBRARY_FUNCTION(ov_compiled_model_free);
  OFFRAMP_LIBRARY_FUNCTION(ov_compiled_model_export_model);
  OFFRAMP_LIBRARY_FUNCTION(ov_compiled_model_input_by_name);
  OFFRAMP_LIBRARY_FUNCTION(ov_compiled_model_output_by_name);
  OFFRAMP_LIBRARY_FUNCTION(ov_compiled_model_input_by_index);
  OFFRAMP_LIBRARY_FUNCTION(ov_compiled_model_output_by_index);
  OFFRAMP_LIBRARY_FUNCTION(ov_compiled_model_create_infer_request);
  OFFRAMP_LIBRARY_FUNCTION(ov_infer_request_free);
  OFFRAMP_LIBRARY_FUNCTION(ov_infer_request_set_tensor_by_const_port);
  OFFRAMP_LIBRARY_FUNCTION(ov_infer_request_infer);
  OFFRAMP_LIBRARY_FUNCTION(ov_infer_request_start_async);
  OFFRAMP_LIBRARY_FUNCTION(ov_infer_request_wait);
  OFFRAMP_LIBRARY_FUNCTION(ov_tensor_create_from_host_ptr);
  OFFRAMP_LIBRARY_FUNCTION(ov_tensor_free);
};

/// Loads OpenVINO on first use. Throws a DeviceError if it is missing or too old.
const Api& api();
/// Such as "2026.5.1-20000-abcdef".
const std::string& version();

/// The gist of the last error.
std::string last_error();

template <class E = DeviceError>
void check(ov_status_e status, std::string_view doing) {
  if (static_cast<int>(status) != 0) {
    fail<E>("OpenVINO failed to {}: {}", doing, last_error());
  }
}

struct Release {
  void operator()(ov_core_t* core) const { api().ov_core_free(core); }
  void operator()(ov_model_t* model) const { api().ov_model_free(model); }
  void operator()(ov_compiled_model_t* model) const { api().ov_compiled_model_free(model); }
  void operator()(ov_infer_request_t* request) const { api().ov_infer_request_free(request); }
  void operator()(ov_output_const_port_t* port) const { api().ov_output_const_port_free(port); }
  void operator()(ov_tensor_t* tensor) const { api().ov_tensor_free(tensor); }
  void operator()(char* text) const { api().ov_free(text); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

/// Calls a function whose last parameter receives a new object.
template <class T, class E = DeviceError, class Function, class... Args>
Owned<T> make(std::string_view doing, Function function, Args... arguments) {
  T* made = nullptr;
  check<E>(function(arguments..., &made), doing);
  return Owned<T>(made);
}

/// Open sizes are unknown. An element type that Offramp cannot pass is `Undefined`.
ir::Type type_of(const ov_output_const_port_t* port);

}  // namespace offramp::openvino
