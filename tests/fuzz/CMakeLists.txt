# libFuzzer targets. They need Clang and -DOFFRAMP_SANITIZE=address,undefined,fuzzer-no-link.
if(NOT OFFRAMP_SANITIZE MATCHES "fuzzer-no-link")
  return()
endif()

function(offramp_fuzzer name library)
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE ${library})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
endfunction()

offramp_fuzzer(onnx offramp_formats)
offramp_fuzzer(tflite offramp_formats)
offramp_fuzzer(npy offramp_io)
