#include "tensor/sequence.hpp"

#include <algorithm>
#include <deque>

namespace offramp {
namespace {

std::uint64_t dtype_bit(DType dtype) {
  return std::uint64_t{1} << static_cast<int>(dtype);
}

std::uint64_t dtype_bits(const Value& element) {
  return element.is_tensor() ? dtype_bit(element.tensor().dtype()) : 0;
}

}  // namespace

struct Sequence::Store {
  std::mutex mutex;
  std::deque<Value> elements;
  /// The number of the first element, which goes down as others are put before it.
  std::int64_t first = 0;
  std::uint64_t dtypes = 0;
};

const Sequence& Sequence::of(const Value& value) {
  value.expect(Value::Kind::Sequence);
  return *value.parts_;
}

Sequence::Sequence(std::vector<Value> elements)
    : size_(std::ssize(elements)), elements_(std::move(elements)) {
  for (const Value& element : elements_) {
    dtypes_ |= dtype_bits(element);
  }
}

Sequence::Sequence(std::shared_ptr<Store> store, std::int64_t first, std::int64_t size)
    : store_(std::move(store)), first_(first), size_(size) {}

Value Sequence::at(std::int64_t position) const {
  if (!store_) {
    return elements_[position];
  }
  const std::scoped_lock lock(store_->mutex);
  return store_->elements[first_ - store_->first + position];
}

std::vector<Value> Sequence::copy() const {
  if (!store_) {
    return elements_;
  }
  const std::scoped_lock lock(store_->mutex);
  const auto start = store_->elements.begin() + (first_ - store_->first);
  return {start, start + size_};
}

const std::vector<Value>& Sequence::elements() const {
  if (store_) {
    std::call_once(is_copied_, [&] { elements_ = copy(); });
  }
  return elements_;
}

bool Sequence::has_only(DType dtype) const {
  const auto fits = [&](std::uint64_t dtypes) { return (dtypes & ~dtype_bit(dtype)) == 0; };
  if (!store_) {
    return fits(dtypes_);
  }
  if (const std::scoped_lock lock(store_->mutex); fits(store_->dtypes)) {
    return true;
  }
  return std::ranges::all_of(elements(), fits, dtype_bits);
}

Value Sequence::range(std::shared_ptr<Store> store, std::int64_t first, std::int64_t size) {
  Value value;
  value.kind_ = Value::Kind::Sequence;
  value.parts_ = std::make_shared<const Sequence>(std::move(store), first, size);
  return value;
}

Value Sequence::in_new_store(std::vector<Value> elements) {
  auto store = std::make_shared<Store>();
  for (Value& element : elements) {
    store->dtypes |= dtype_bits(element);
    store->elements.push_back(std::move(element));
  }
  return range(std::move(store), 0, std::ssize(elements));
}

Value Sequence::inserted(std::int64_t position, Value element) const {
  if (store_) {
    const std::scoped_lock lock(store_->mutex);
    if (position == size_ && first_ + size_ == store_->first + std::ssize(store_->elements)) {
      store_->dtypes |= dtype_bits(element);
      store_->elements.push_back(std::move(element));
      return range(store_, first_, size_ + 1);
    }
    if (position == 0 && first_ == store_->first) {
      store_->dtypes |= dtype_bits(element);
      store_->elements.push_front(std::move(element));
      return range(store_, --store_->first, size_ + 1);
    }
  }
  std::vector<Value> elements = copy();
  elements.insert(elements.begin() + position, std::move(element));
  return in_new_store(std::move(elements));
}

Value Sequence::erased(std::int64_t position) const {
  if (store_ && (position == 0 || position == size_ - 1)) {
    const std::scoped_lock lock(store_->mutex);
    // The store keeps what is erased alive, so it is left once a third of it would be unused.
    if ((size_ - 1) * 3 > std::ssize(store_->elements) * 2) {
      return range(store_, first_ + (position == 0 ? 1 : 0), size_ - 1);
    }
  }
  std::vector<Value> elements = copy();
  elements.erase(elements.begin() + position);
  return in_new_store(std::move(elements));
}

}  // namespace offramp
