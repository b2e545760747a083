# The quantiser. It edits ONNX graphs, and runs them through the public API.
offramp_layer(quantize FOLDERS . LINKS offramp_analysis offramp_io offramp_json)
