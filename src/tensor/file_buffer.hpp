#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "offramp/tensor.hpp"
#include "tensor/buffer.hpp"

// Weights that are in memory only while something needs them.
//
// A file buffer reads its range of a file when it is first asked for its address. Whatever a run
// may read holds a lease on those bytes instead of the buffer itself. They are freed with the last
// lease, so a weight that has been packed is not resident twice. To read them once more is safe:
// they are the same as before, or else it is a ModelError.
//
// The functions below accept any tensor or buffer, and do nothing to those of other kinds.

namespace offramp {

class InputFile;

std::shared_ptr<Buffer> file_buffer(std::shared_ptr<const InputFile> file, std::size_t offset,
                                    std::size_t size);

/// The same bytes, which stay in memory from their first use for as long as the result lives.
/// Unless they are pinned, a pointer that was taken from the original is now good only as long too.
std::shared_ptr<Buffer> lease(const std::shared_ptr<Buffer>& buffer);
Tensor lease(const Tensor& tensor);

/// The same tensor in another file buffer, whose pointers no lease on the original affects. Each
/// thread that reads a weight which is not pinned needs its own.
Tensor with_own_buffer(const Tensor& tensor);

/// A 16-bit float tensor as float32, in a file buffer that converts what it reads; none unless it
/// is in a file buffer itself. `read_if_leased` of the original covers it too.
std::optional<Tensor> widened_when_read(const Tensor& tensor);

/// For a lease on what `widened_when_read` gave: a lease on the same elements in 16 bits.
Tensor before_widening(const Tensor& tensor);

/// Reads the bytes now and keeps them for good.
void pin(const Tensor& tensor);

/// For what a run may have to compile: makes sure that it can be read whatever happens to its
/// files. It is pinned, unless there is so much that a private copy of a file is worth making.
void keep_readable(std::span<const Tensor> tensors);

/// For the end of a load: reads the bytes if a lease on them is out, and frees them if none is and
/// they are not pinned.
void read_if_leased(const Tensor& tensor);

}  // namespace offramp
