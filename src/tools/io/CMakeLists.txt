# Tensors in files: NumPy's formats, ONNX's, and images. Scaling an image calls the public API.
offramp_find_header(stb stb/stb_image.h libstb-dev)
offramp_find_header(zip zip.h libzip-dev)
find_library(zip_LIBRARY zip)
if(NOT zip_LIBRARY)
  offramp_missing(libzip libzip-dev)
endif()
offramp_layer(io FOLDERS . LINKS offramp_formats offramp_stb offramp_zip ${zip_LIBRARY})
