#include "offramp/c_api.h"

#include <deque>

#include "api/options/table.hpp"
#include "offramp/model.hpp"
#include "support/fail.hpp"

struct offramp_model {
  offramp::Model model;
  std::deque<offramp::Shape> shapes = {};
  std::vector<offramp_tensor> inputs = {};
  std::vector<offramp_tensor> outputs = {};
};

struct offramp_session {
  offramp::Session session;
};

struct offramp_results {
  offramp::NamedValues values;
  std::vector<offramp_tensor> tensors = {};
};

namespace offramp {
namespace {

thread_local std::string last_error;

offramp_status note(offramp_status status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return status;
}

template <class Work>
offramp_status guarded(const Work& work) noexcept {
  try {
    work();
    return OFFRAMP_OK;
  } catch (const ModelError& error) {
    return note(OFFRAMP_MODEL_ERROR, error.what());
  } catch (const InputError& error) {
    return note(OFFRAMP_INPUT_ERROR, error.what());
  } catch (const UnsupportedError& error) {
    return note(OFFRAMP_UNSUPPORTED_ERROR, error.what());
  } catch (const DeviceError& error) {
    return note(OFFRAMP_DEVICE_ERROR, error.what());
  } catch (const std::exception& error) {
    return note(OFFRAMP_ERROR, error.what());
  } catch (...) {
    return note(OFFRAMP_ERROR, "an unknown error");
  }
}

template <class T>
T* required(T* pointer, std::string_view what) {
  if (pointer == nullptr) {
    fail<InputError>("{} is null", what);
  }
  return pointer;
}

std::vector<offramp_tensor> describe_all(const std::vector<ValueInfo>& infos,
                                         std::deque<Shape>& shapes) {
  std::vector<offramp_tensor> described;
  for (const ValueInfo& info : infos) {
    Shape& shape = shapes.emplace_back();
    for (const Dimension& size : info.shape.value_or(std::vector<Dimension>())) {
      const auto* fixed = std::get_if<std::int64_t>(&size);
      shape.push_back(fixed != nullptr ? *fixed : -1);
    }
    described.push_back({info.name.c_str(), static_cast<std::int32_t>(info.dtype),
                         info.shape ? static_cast<std::int32_t>(shape.size()) : -1, shape.data(),
                         nullptr});
  }
  return described;
}

void load_into(const ModelSource& source, const char* const* words, offramp_model** model) {
  *required(model, "the place for the model") = nullptr;
  Options options;
  for (; words != nullptr && words[0] != nullptr; words += 2) {
    set_option(words[0], required(words[1], fmt::format("the value of '{}'", words[0])), options);
  }
  auto loaded = std::make_unique<offramp_model>(offramp_model{load(source, options)});
  loaded->inputs = describe_all(loaded->model.inputs(), loaded->shapes);
  loaded->outputs = describe_all(loaded->model.outputs(), loaded->shapes);
  *model = loaded.release();
}

Tensor borrow(const offramp_tensor& given) {
  const bool is_type = given.dtype > 0 && given.dtype <= UINT8_MAX &&
                       bit_width(static_cast<DType>(given.dtype)) != 0;
  if (!is_type || given.rank < 0 || (given.rank > 0 && given.shape == nullptr)) {
    fail<InputError>("input '{}' needs an element type, a rank and a shape", given.name);
  }
  if (static_cast<DType>(given.dtype) == DType::String) {
    fail<UnsupportedError>("input '{}': the C API takes no strings", given.name);
  }
  try {
    return Tensor::borrow(static_cast<DType>(given.dtype), {given.shape, given.shape + given.rank},
                          given.data);
  } catch (const Error& error) {
    fail<InputError>("input '{}': {}", given.name, error.what());
  }
}

offramp_tensor expose(const std::string& name, const Value& value) {
  if (!value.is_tensor() || value.tensor().dtype() == DType::String) {
    fail<UnsupportedError>("output '{}': the C API gives only tensors of numbers", name);
  }
  const Tensor& tensor = value.tensor();
  return {name.c_str(), static_cast<std::int32_t>(tensor.dtype()), tensor.rank(),
          tensor.shape().data(), tensor.bytes()};
}

NamedValues borrow_all(const offramp_tensor* tensors, size_t count) {
  NamedValues values;
  for (size_t i = 0; i < count; ++i) {
    const char* name = required(required(tensors, "the array of inputs")[i].name, "a name");
    values.set(name, borrow(tensors[i]));
  }
  return values;
}

template <class Make>
offramp_status give_results(offramp_results** results, const Make& make) {
  return guarded([&] {
    *required(results, "the place for the results") = nullptr;
    auto made = std::make_unique<offramp_results>(offramp_results{make()});
    for (const auto& [name, value] : made->values) {
      made->tensors.push_back(expose(name, value));
    }
    *results = made.release();
  });
}

template <class Make>
offramp_status give_session(offramp_session** session, const Make& make) {
  return guarded([&] {
    *required(session, "the place for the session") = nullptr;
    *session = new offramp_session{make()};
  });
}

template <class Owner>
const offramp_tensor* list(const Owner* owner, std::vector<offramp_tensor> Owner::* member,
                           size_t* count) {
  if (count != nullptr) {
    *count = owner == nullptr ? 0 : (owner->*member).size();
  }
  return owner == nullptr ? nullptr : (owner->*member).data();
}

}  // namespace
}  // namespace offramp

using offramp::guarded;
using offramp::required;

const char* offramp_version(void) {
  return OFFRAMP_VERSION;
}

const char* offramp_last_error(void) {
  return offramp::last_error.c_str();
}

offramp_status offramp_load(const char* path, const char* const* options, offramp_model** model) {
  return guarded([&] { offramp::load_into(required(path, "the path"), options, model); });
}

offramp_status offramp_load_bytes(const void* bytes, size_t size, const char* const* options,
                                  offramp_model** model) {
  return guarded([&] {
    const auto* first = static_cast<const std::byte*>(required(bytes, "the pointer to the bytes"));
    offramp::load_into(std::span(first, size), options, model);
  });
}

void offramp_model_free(offramp_model* model) {
  delete model;
}

const offramp_tensor* offramp_model_inputs(const offramp_model* model, size_t* count) {
  return offramp::list(model, &offramp_model::inputs, count);
}

const offramp_tensor* offramp_model_outputs(const offramp_model* model, size_t* count) {
  return offramp::list(model, &offramp_model::outputs, count);
}

offramp_status offramp_explain(const offramp_model* model, const char** json) {
  thread_local std::string text;
  return guarded([&] {
    text = to_json(required(model, "the model")->model.explain());
    *required(json, "the place for the text") = text.c_str();
  });
}

offramp_status offramp_run(const offramp_model* model, const offramp_tensor* inputs, size_t count,
                           offramp_results** results) {
  return offramp::give_results(results, [&] {
    return required(model, "the model")->model.run(offramp::borrow_all(inputs, count));
  });
}

const offramp_tensor* offramp_results_tensors(const offramp_results* results, size_t* count) {
  return offramp::list(results, &offramp_results::tensors, count);
}

void offramp_results_free(offramp_results* results) {
  delete results;
}

offramp_status offramp_model_session(const offramp_model* model, const char* const* state,
                                     offramp_session** session) {
  return offramp::give_session(session, [&] {
    std::map<std::string, std::string> pairs;
    for (; state != nullptr && state[0] != nullptr; state += 2) {
      pairs[state[0]] = required(state[1], fmt::format("the output for '{}'", state[0]));
    }
    return required(model, "the model")->model.session(pairs);
  });
}

void offramp_session_free(offramp_session* session) {
  delete session;
}

offramp_status offramp_session_run(offramp_session* session, const offramp_tensor* inputs,
                                   size_t count, int64_t logits_to_keep,
                                   offramp_results** results) {
  return offramp::give_results(results, [&] {
    return required(session, "the session")
        ->session.run(offramp::borrow_all(inputs, count), {}, logits_to_keep);
  });
}

offramp_status offramp_session_reset(offramp_session* session) {
  return guarded([&] { required(session, "the session")->session.reset(); });
}

offramp_status offramp_session_copy(const offramp_session* session, offramp_session** twin) {
  return offramp::give_session(twin,
                               [&] { return required(session, "the session")->session.copy(); });
}

int64_t offramp_session_length(const offramp_session* session) {
  return session == nullptr ? 0 : session->session.length();
}

offramp_status offramp_session_rewind(offramp_session* session, int64_t length) {
  return guarded([&] { required(session, "the session")->session.rewind(length); });
}

offramp_status offramp_session_get_state(const offramp_session* session, offramp_results** state) {
  return offramp::give_results(
      state, [&] { return required(session, "the session")->session.get_state(); });
}

offramp_status offramp_session_set_state(offramp_session* session, const offramp_tensor* state,
                                         size_t count) {
  return guarded([&] {
    required(session, "the session")->session.set_state(offramp::borrow_all(state, count));
  });
}
