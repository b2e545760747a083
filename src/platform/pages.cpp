#include "platform/pages.hpp"

#include <sys/mman.h>

#include <cstdlib>
#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace offramp {

namespace {

Pages map_anonymous(std::size_t bytes, int flags) {
  void* const start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  return {start == MAP_FAILED ? nullptr : start, {bytes}};
}

}  // namespace

void UnmapPages::operator()(void* start) const {
  munmap(start, bytes);
}

Pages map_pages(std::size_t bytes) {
  return map_anonymous(bytes, 0);
}

Pages map_sparse_pages(std::size_t bytes) {
  Pages pages = map_anonymous(bytes, MAP_NORESERVE);
#ifdef __linux__
  if (pages) {
    madvise(pages.get(), bytes, MADV_NOHUGEPAGE);
  }
#endif
  return pages;
}

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  madvise(start, bytes, MADV_HUGEPAGE);
#endif
}

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace offramp
