#include "ir/ops/gather.hpp"
#include "toolkits/gpu/lower/indices.hpp"
#include "toolkits/gpu/lower/lower.hpp"

namespace offramp::gpu {
namespace {

/// What the three gathers share. Each fills in `source` and then calls `finish`.
struct Gathering {
  explicit Gathering(Site& site)
      : data(site.input(0)),
        indices(site.input(1)),
        order(row_major(static_cast<int>(site.output_shape().size()))),
        result(site.result(order)),
        index(kernel.parallel_axes(result.view.shape, order)) {}

  /// Appends to `source` the position that the indices hold at `at`.
  void look_up(const Index& at) {
    const CheckedIndex found(kernel.load(indices, at), data.shape[source.size()]);
    valid = valid & found.fits;
    source.push_back(found.position);
  }

  /// Appends the result's positions from axis `first` on, to complete `source`.
  void finish(Site& site, int first) {
    source.insert(source.end(), index.begin() + first, index.end());
    result.write(kernel, index, kernel.load(data, source, valid));
    site.target().launch("gather", std::move(kernel));
  }

  Index part(int first, int end) const { return {index.begin() + first, index.begin() + end}; }

  View data;
  View indices;
  AxisOrder order;
  Result result;
  Kernel kernel;
  Index index;
  Index source;
  Scalar valid;
};

}  // namespace

void lower_gather(Site& site) {
  const int axis = site.op<ir::Gather>().axis;
  Gathering it(site);
  const int after = axis + it.indices.rank();
  it.source = it.part(0, axis);
  it.look_up(it.part(axis, after));
  it.finish(site, after);
}

void lower_gather_elements(Site& site) {
  const int axis = site.op<ir::GatherElements>().axis;
  Gathering it(site);
  it.source = it.part(0, axis);
  it.look_up(it.index);
  it.finish(site, axis + 1);
}

void lower_gather_nd(Site& site) {
  Gathering it(site);
  const int last = it.indices.rank() - 1;
  it.source = it.part(0, site.op<ir::GatherNd>().batch_dims);
  for (std::int64_t i = 0; i < it.indices.shape[last]; ++i) {
    Index at = it.part(0, last);
    at.push_back(it.kernel.literal(i));
    it.look_up(at);
  }
  it.finish(site, last);
}

}  // namespace offramp::gpu
