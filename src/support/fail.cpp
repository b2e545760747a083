#include "support/fail.hpp"

#include <new>

namespace offramp {

void rethrow_with_context(std::string_view context) {
  try {
    throw;
  } catch (const ModelError& error) {
    fail<ModelError>("{}: {}", context, error.what());
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", context, error.what());
  } catch (const UnsupportedError& error) {
    fail<UnsupportedError>("{}: {}", context, error.what());
  } catch (const DeviceError& error) {
    fail<DeviceError>("{}: {}", context, error.what());
  } catch (const std::bad_alloc&) {
    fail<DeviceError>("{}: out of host memory", context);
  } catch (const std::length_error&) {
    fail<DeviceError>("{}: out of host memory", context);
  }
}

}  // namespace offramp
