#pragma once

#include <map>

#include "formats/tflite/file/flat_table.hpp"
#include "formats/tflite/model.hpp"

namespace offramp::tflite {

/// Reads the tensors of a model's subgraphs. Those that share a buffer in the file share it here.
class TensorReader {
 public:
  TensorReader(FlatBuffer& file, std::vector<FlatTable> buffers, const Limits& limits)
      : file_(&file), buffers_(std::move(buffers)), limits_(limits) {}

  /// The names are those of the file, which may be empty or come twice.
  std::vector<TensorDef> read(const std::vector<FlatTable>& tensors);

  /// Where a buffer lies. It has not been read.
  std::string_view buffer(std::uint32_t index) const;
  /// A range that is given from the start of the file, as all large data is in a file past 2 GB.
  std::string_view range(std::uint64_t offset, std::uint64_t size) const;

 private:
  void read_one(const FlatTable& table, TensorDef& tensor);
  Tensor read_data(const FlatTable& table, DType dtype, const Shape& shape);
  /// All the elements that a buffer has room for, as a vector.
  const Tensor& elements(std::uint32_t index, DType dtype);
  void read_blocks(const FlatTable& details, const std::vector<TensorDef>& all, TensorDef& tensor);

  FlatBuffer* file_;
  std::vector<FlatTable> buffers_;
  Limits limits_;
  std::map<std::pair<std::uint32_t, DType>, Tensor> elements_;
  std::size_t densified_bytes_ = 0;
};

}  // namespace offramp::tflite
