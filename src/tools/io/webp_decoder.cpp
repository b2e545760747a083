#include <webp/demux.h>

#include <memory>

#include "platform/shared_library.hpp"
#include "support/fail.hpp"
#include "tools/io/decoders.hpp"
#include "tools/io/exif.hpp"

namespace offramp::io {
namespace {

/// The decoder of animations reads still images too.
struct LibWebp {
  SharedLibrary library{{"libwebpdemux.so.2"},
                        "WebP needs libwebpdemux (apt install libwebpdemux2)"};
  OFFRAMP_LIBRARY_FUNCTION(WebPAnimDecoderNewInternal);
  OFFRAMP_LIBRARY_FUNCTION(WebPAnimDecoderDelete);
  OFFRAMP_LIBRARY_FUNCTION(WebPAnimDecoderGetInfo);
  OFFRAMP_LIBRARY_FUNCTION(WebPAnimDecoderGetNext);
  OFFRAMP_LIBRARY_FUNCTION(WebPAnimDecoderGetDemuxer);
  OFFRAMP_LIBRARY_FUNCTION(WebPDemuxGetChunk);
  OFFRAMP_LIBRARY_FUNCTION(WebPDemuxReleaseChunkIterator);
};

}  // namespace

StoredImage decode_webp(std::string_view bytes) {
  static const LibWebp webp;
  const WebPData data{reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
  const std::unique_ptr<WebPAnimDecoder, decltype(webp.WebPAnimDecoderDelete)> decoder(
      webp.WebPAnimDecoderNewInternal(&data, nullptr, WEBP_DEMUX_ABI_VERSION),
      webp.WebPAnimDecoderDelete);
  WebPAnimInfo info{};
  std::uint8_t* rgba = nullptr;
  int milliseconds = 0;
  if (!decoder || webp.WebPAnimDecoderGetInfo(decoder.get(), &info) == 0 ||
      webp.WebPAnimDecoderGetNext(decoder.get(), &rgba, &milliseconds) == 0) {
    throw InputError("the WebP file is damaged or cut off");
  }
  StoredImage image{
      Tensor::borrow(DType::UInt8, {info.canvas_height, info.canvas_width, 4}, rgba).clone()};
  WebPChunkIterator exif{};
  if (webp.WebPDemuxGetChunk(webp.WebPAnimDecoderGetDemuxer(decoder.get()), "EXIF", 1, &exif) !=
      0) {
    image.orientation =
        orientation_of({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
  }
  webp.WebPDemuxReleaseChunkIterator(&exif);
  return image;
}

}  // namespace offramp::io
