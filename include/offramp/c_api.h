/* Offramp for C, and through C for other languages: load, describe, run. */

#ifndef OFFRAMP_C_API_H
#define OFFRAMP_C_API_H

#include <stddef.h>
#include <stdint.h>

#define OFFRAMP_C_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* A loaded model. Any number of threads may use it at once. */
typedef struct offramp_model offramp_model;
/* Runs of one model that keep its state between them. One thread may use it at a time, and it may
 * outlive the model. A call that fails leaves the state as it was. */
typedef struct offramp_session offramp_session;
/* The outputs of one run. They do not depend on the model. */
typedef struct offramp_results offramp_results;

/* After any but the first, offramp_last_error says what went wrong, and the model stays usable. */
typedef enum offramp_status {
  OFFRAMP_OK = 0,
  OFFRAMP_ERROR = 1,
  OFFRAMP_MODEL_ERROR = 2,
  OFFRAMP_INPUT_ERROR = 3,
  OFFRAMP_UNSUPPORTED_ERROR = 4,
  OFFRAMP_DEVICE_ERROR = 5
} offramp_status;

/* Element types have the numbers of ONNX's TensorProto.DataType. These are the common ones. */
enum {
  OFFRAMP_FLOAT32 = 1,
  OFFRAMP_UINT8 = 2,
  OFFRAMP_INT8 = 3,
  OFFRAMP_INT32 = 6,
  OFFRAMP_INT64 = 7,
  OFFRAMP_BOOL = 9,
  OFFRAMP_FLOAT16 = 10,
  OFFRAMP_FLOAT64 = 11
};

/* A row-major tensor of numbers. It owns nothing. */
typedef struct offramp_tensor {
  const char* name;
  int32_t dtype;
  /* In a description, an open rank is -1, and so is an open size. */
  int32_t rank;
  const int64_t* shape;
  /* Null in a description. */
  const void* data;
} offramp_tensor;

OFFRAMP_C_API const char* offramp_version(void);

/* The message of this thread's last failed call. It lasts until the next such call. */
OFFRAMP_C_API const char* offramp_last_error(void);

/* `options` is null, or keys and values in turn with a null after the last:
 *   "fallback", "precision"                       a word
 *   "threads", "optimize"                         a number; "true" or "false"
 *   "devices", "outputs", "disable",
 *   "keep_fp32", "keep_on_cpu"                    names with commas between them
 *   "shapes", "limits", "preprocess"              a JSON object, such as {"x": [1, 3, 224, 224]}
 * and the devices' own, such as "cpu.winograd". */
OFFRAMP_C_API offramp_status offramp_load(const char* path, const char* const* options,
                                          offramp_model** model);
OFFRAMP_C_API offramp_status offramp_load_bytes(const void* bytes, size_t size,
                                                const char* const* options, offramp_model** model);
OFFRAMP_C_API void offramp_model_free(offramp_model* model);

/* Each gives an array that lasts as long as the model, and stores its length. */
OFFRAMP_C_API const offramp_tensor* offramp_model_inputs(const offramp_model* model, size_t* count);
OFFRAMP_C_API const offramp_tensor* offramp_model_outputs(const offramp_model* model,
                                                          size_t* count);

/* What runs where and why, as JSON. The text lasts until this thread calls this again. */
OFFRAMP_C_API offramp_status offramp_explain(const offramp_model* model, const char** json);

/* Inputs go by name. Strings, sequences and maps are an OFFRAMP_UNSUPPORTED_ERROR. */
OFFRAMP_C_API offramp_status offramp_run(const offramp_model* model, const offramp_tensor* inputs,
                                         size_t count, offramp_results** results);
/* Gives an array in the order of the model's outputs, which lasts as long as the results. */
OFFRAMP_C_API const offramp_tensor* offramp_results_tensors(const offramp_results* results,
                                                            size_t* count);
OFFRAMP_C_API void offramp_results_free(offramp_results* results);

/* `state` is null to find the state by its usual names. Or it holds in turn each input of the state
 * and the output that feeds it next, with a null after the last. */
OFFRAMP_C_API offramp_status offramp_model_session(const offramp_model* model,
                                                   const char* const* state,
                                                   offramp_session** session);
OFFRAMP_C_API void offramp_session_free(offramp_session* session);
/* The state is neither given nor returned. If `logits_to_keep` is positive, the output "logits" has
 * only so many of its last positions. */
OFFRAMP_C_API offramp_status offramp_session_run(offramp_session* session,
                                                 const offramp_tensor* inputs, size_t count,
                                                 int64_t logits_to_keep, offramp_results** results);
OFFRAMP_C_API offramp_status offramp_session_reset(offramp_session* session);
OFFRAMP_C_API offramp_status offramp_session_copy(const offramp_session* session,
                                                  offramp_session** twin);
/* The rows in the longest cache. */
OFFRAMP_C_API int64_t offramp_session_length(const offramp_session* session);
/* Drops the caches' rows past `length`. */
OFFRAMP_C_API offramp_status offramp_session_rewind(offramp_session* session, int64_t length);
/* Both copy, and go by the names of the inputs. There is no state before the first run. */
OFFRAMP_C_API offramp_status offramp_session_get_state(const offramp_session* session,
                                                       offramp_results** state);
OFFRAMP_C_API offramp_status offramp_session_set_state(offramp_session* session,
                                                       const offramp_tensor* state, size_t count);

#ifdef __cplusplus
}
#endif

#endif
