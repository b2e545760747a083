#pragma once

#include <cstddef>
#include <memory>

namespace offramp {

struct UnmapPages {
  std::size_t bytes = 0;
  void operator()(void* start) const;
};
/// Zeroed memory in a mapping of its own, whose pages cost nothing until they are touched.
using Pages = std::unique_ptr<void, UnmapPages>;

/// For memory that will be filled. Null if there is no room.
Pages map_pages(std::size_t bytes);
/// For memory of which little may be touched, so it is not counted against the system's limit and
/// takes no huge pages. Null if there is no room.
Pages map_sparse_pages(std::size_t bytes);

/// Whether there are huge pages to ask for.
#ifdef __linux__
inline constexpr bool has_huge_pages = true;
#else
inline constexpr bool has_huge_pages = false;
#endif
void prefer_huge_pages(void* start, std::size_t bytes);

/// Gives the system back what the heap holds free.
void trim_heap();

}  // namespace offramp
