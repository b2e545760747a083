#include <tiffio.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <memory>
#include <mutex>

#include "ir/evaluation.hpp"
#include "platform/shared_library.hpp"
#include "support/fail.hpp"
#include "tensor/shape.hpp"
#include "tools/io/decoders.hpp"

namespace offramp::io {
namespace {

struct LibTiff {
  SharedLibrary library{{"libtiff.so.6", "libtiff.so.5"},
                        "TIFF needs libtiff (apt install libtiff6)"};
  OFFRAMP_LIBRARY_FUNCTION(TIFFClientOpen);
  OFFRAMP_LIBRARY_FUNCTION(TIFFClose);
  OFFRAMP_LIBRARY_FUNCTION(TIFFSetErrorHandler);
  OFFRAMP_LIBRARY_FUNCTION(TIFFSetWarningHandler);
  OFFRAMP_LIBRARY_FUNCTION(TIFFGetFieldDefaulted);
  OFFRAMP_LIBRARY_FUNCTION(TIFFSetField);
  OFFRAMP_LIBRARY_FUNCTION(TIFFIsTiled);
  OFFRAMP_LIBRARY_FUNCTION(TIFFReadScanline);
  OFFRAMP_LIBRARY_FUNCTION(TIFFReadTile);
  OFFRAMP_LIBRARY_FUNCTION(TIFFReadRGBAImageOriented);
};

const LibTiff& libtiff() {
  static const LibTiff loaded;
  return loaded;
}

/// Keeps libtiff's first error, and its warnings off the terminal. Its handlers belong to the whole
/// process, so files are read one at a time.
class TiffMessages {
 public:
  TiffMessages() { first_error.front() = '\0'; }
  TiffMessages(const TiffMessages&) = delete;
  TiffMessages& operator=(const TiffMessages&) = delete;
  ~TiffMessages() {
    api_.TIFFSetErrorHandler(former_for_errors_);
    api_.TIFFSetWarningHandler(former_for_warnings_);
  }

  static void require(bool has_succeeded) {
    if (!has_succeeded) {
      throw InputError(first_error.front() == '\0' ? "it is damaged" : first_error.data());
    }
  }

 private:
  static void keep(const char* /*module*/, const char* format, va_list arguments) {
    if (first_error.front() == '\0') {
      std::vsnprintf(first_error.data(), first_error.size(), format, arguments);
    }
  }

  static inline std::mutex mutex;
  static inline thread_local std::array<char, 256> first_error;

  const LibTiff& api_ = libtiff();
  std::scoped_lock<std::mutex> lock_{mutex};
  TIFFErrorHandler former_for_errors_ = api_.TIFFSetErrorHandler(keep);
  TIFFErrorHandler former_for_warnings_ = api_.TIFFSetWarningHandler(nullptr);
};

struct TiffSource {
  std::string_view bytes;
  toff_t position = 0;

  static tmsize_t read(thandle_t self, void* into, tmsize_t most) {
    TiffSource& source = *static_cast<TiffSource*>(self);
    const std::size_t start = std::min<toff_t>(source.position, source.bytes.size());
    const std::size_t count = source.bytes.copy(static_cast<char*>(into), most, start);
    source.position += count;
    return count;
  }

  static toff_t seek(thandle_t self, toff_t offset, int whence) {
    TiffSource& source = *static_cast<TiffSource*>(self);
    const toff_t base = whence == SEEK_END ? source.bytes.size() : source.position;
    return source.position = (whence == SEEK_SET ? 0 : base) + offset;
  }

  static toff_t size(thandle_t self) { return static_cast<TiffSource*>(self)->bytes.size(); }
  static tmsize_t write(thandle_t /*self*/, void* /*from*/, tmsize_t /*count*/) { return 0; }
  static int close(thandle_t /*self*/) { return 0; }
};

class TiffFile {
 public:
  explicit TiffFile(std::string_view bytes)
      : source_{bytes},
        tiff_(api_.TIFFClientOpen("TIFF", "rm", &source_, TiffSource::read, TiffSource::write,
                                  TiffSource::seek, TiffSource::close, TiffSource::size, nullptr,
                                  nullptr),
              api_.TIFFClose) {
    TiffMessages::require(tiff_ != nullptr);
  }

  /// Whether `read` keeps 16 bits. libtiff brings every other kind of image to 8.
  bool is_16_bit() const {
    const int colours = small_field(TIFFTAG_PHOTOMETRIC);
    const int samples = small_field(TIFFTAG_SAMPLESPERPIXEL);
    return small_field(TIFFTAG_BITSPERSAMPLE) == 16 &&
           (samples == 1 || small_field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG) &&
           ((colours == PHOTOMETRIC_MINISBLACK && samples <= 2) ||
            (colours == PHOTOMETRIC_RGB && (samples == 3 || samples == 4)));
  }

  StoredImage read() {
    if (const int format = small_field(TIFFTAG_SAMPLEFORMAT);
        format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID) {
      throw InputError("its samples are floats or signed; save them as .npy instead");
    }
    const std::size_t orientation = small_field(TIFFTAG_ORIENTATION);
    const Shape shape = {large_field(TIFFTAG_IMAGELENGTH), large_field(TIFFTAG_IMAGEWIDTH), 4};
    ir::check_allocation(2 * static_cast<std::size_t>(element_count(shape)), 0);
    const Tensor rgba(is_16_bit() ? DType::UInt16 : DType::UInt8, shape);
    is_16_bit() ? read_16_bits(rgba) : read_8_bits(rgba);
    return {rgba, orientation};
  }

 private:
  /// Zero if it is absent.
  template <class Number>
  Number field(ttag_t tag) const {
    Number value = 0;
    api_.TIFFGetFieldDefaulted(tiff_.get(), tag, &value);
    return value;
  }
  int small_field(ttag_t tag) const { return field<std::uint16_t>(tag); }
  std::int64_t large_field(ttag_t tag) const { return field<std::uint32_t>(tag); }

  void read_8_bits(const Tensor& rgba) {
    static_assert(std::endian::native == std::endian::little, "libtiff packs red lowest");
    // Otherwise libtiff would multiply the colours by the alpha, and flip but never transpose.
    std::uint16_t count = 0;
    std::uint16_t* kinds = nullptr;
    api_.TIFFGetFieldDefaulted(tiff_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    if (count == 1 && *kinds == EXTRASAMPLE_UNASSALPHA) {
      std::uint16_t as_stored = EXTRASAMPLE_ASSOCALPHA;
      api_.TIFFSetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, 1, &as_stored);
    }
    api_.TIFFSetField(tiff_.get(), TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
    TiffMessages::require(
        api_.TIFFReadRGBAImageOriented(tiff_.get(), rgba.shape()[1], rgba.shape()[0],
                                       static_cast<std::uint32_t*>(rgba.pointer()),
                                       ORIENTATION_TOPLEFT, 1) != 0);
  }

  /// An image in strips is read as tiles of one row.
  void read_16_bits(const Tensor& rgba) {
    const std::int64_t height = rgba.shape()[0];
    const std::int64_t width = rgba.shape()[1];
    const bool is_tiled = api_.TIFFIsTiled(tiff_.get()) != 0;
    const std::int64_t rows = is_tiled ? large_field(TIFFTAG_TILELENGTH) : 1;
    const std::int64_t columns = is_tiled ? large_field(TIFFTAG_TILEWIDTH) : width;
    const int samples = small_field(TIFFTAG_SAMPLESPERPIXEL);
    const Shape tile_shape = {rows, columns, samples};
    TiffMessages::require(element_count(tile_shape) > 0);
    ir::check_allocation(2 * static_cast<std::size_t>(element_count(tile_shape)), 0);
    const Tensor tile(DType::UInt16, tile_shape);
    const std::span<const std::uint16_t> from = tile.data<std::uint16_t>();
    const std::span<std::uint16_t> to = rgba.data<std::uint16_t>();
    for (std::int64_t top = 0; top < height; top += rows) {
      for (std::int64_t left = 0; left < width; left += columns) {
        TiffMessages::require(
            (is_tiled ? api_.TIFFReadTile(tiff_.get(), tile.pointer(), left, top, 0, 0)
                      : api_.TIFFReadScanline(tiff_.get(), tile.pointer(), top, 0)) > 0);
        for (std::int64_t y = 0; y < std::min(rows, height - top); ++y) {
          for (std::int64_t x = 0; x < std::min(columns, width - left); ++x) {
            widen_pixel(from.subspan(((y * columns) + x) * samples, samples),
                        &to[(((top + y) * width) + left + x) * 4]);
          }
        }
      }
    }
  }

  /// From grey or RGB, with or without alpha.
  static void widen_pixel(std::span<const std::uint16_t> samples, std::uint16_t* rgba) {
    for (std::size_t colour = 0; colour < 3; ++colour) {
      rgba[colour] = samples[samples.size() < 3 ? 0 : colour];
    }
    rgba[3] = samples.size() % 2 == 0 ? samples.back() : UINT16_MAX;
  }

  const LibTiff& api_ = libtiff();
  TiffMessages messages_;
  TiffSource source_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_;
};

}  // namespace

StoredImage decode_tiff(std::string_view bytes) {
  return TiffFile(bytes).read();
}

bool is_16_bit_tiff(std::string_view bytes) {
  try {
    return TiffFile(bytes).is_16_bit();
  } catch (const Error&) {
    // Decoding fails too, and says why.
    return false;
  }
}

}  // namespace offramp::io
