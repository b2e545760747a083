#include "api/options/table.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tensor/dtype.hpp"

namespace offramp {
namespace {

using Json = nlohmann::ordered_json;

/// Names may hold any bytes.
std::string text_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Reads the members of an object, and insists that it has no others.
class Members {
 public:
  explicit Members(const Json& object) : object_(&object) {
    if (!object.is_object()) {
      fail<InputError>("expected an object of options, found {}", text_of(object));
    }
  }

  void allow(const std::string& key) { known_.push_back(key); }

  /// Calls `take` with the member, unless it is absent or null.
  template <class Take>
  void visit(const std::string& key, Take take) {
    allow(key);
    if (const auto found = object_->find(key); found != object_->end() && !found->is_null()) {
      try {
        take(*found);
      } catch (const Json::exception&) {
        fail<InputError>("{}: {} is of the wrong type", key, text_of(*found));
      } catch (const std::out_of_range& error) {
        fail<InputError>("{}: {}", key, error.what());
      }
    }
  }

  template <class T, class Parse>
  void read(const std::string& key, T& into, Parse parse) {
    visit(key, [&](const Json& json) { into = parse(json); });
  }

  template <class T>
  void read(const std::string& key, T& into) {
    read(key, into, [](const Json& json) { return json.get<T>(); });
  }

  void refuse_others() const {
    for (const auto& member : object_->items()) {
      if (!contains(known_, member.key())) {
        fail<InputError>("unknown option '{}': expected any of {}", member.key(), join(known_));
      }
    }
  }

 private:
  const Json* object_;
  std::vector<std::string> known_;
};

template <class T>
std::vector<T> one_or_many(const Json& json) {
  return json.is_array() ? json.get<std::vector<T>>() : std::vector<T>{json.get<T>()};
}

template <class T, T (*parse)(const Json&)>
std::map<std::string, T> by_name(const Json& json) {
  std::map<std::string, T> all;
  for (const auto& [name, member] : json.get_ref<const Json::object_t&>()) {
    try {
      all[name] = parse(member);
    } catch (const std::out_of_range& error) {
      fail<std::out_of_range>("{} for '{}'", error.what(), name);
    }
  }
  return all;
}

std::string setting_from(const Json& json) {
  return json.is_string() ? json.get<std::string>() : text_of(json);
}

Preprocessing preprocessing_from(const Json& json) {
  Preprocessing steps;
  Members members(json);
  members.read("dtype", steps.dtype, [](const std::string& name) { return parse_dtype(name); });
  members.read("channels_last", steps.channels_last);
  members.read("swap_channels", steps.swap_channels);
  members.read("mean", steps.mean, one_or_many<double>);
  members.read("scale", steps.scale, one_or_many<double>);
  members.read("std", steps.std, one_or_many<double>);
  members.read("resize", steps.resize,
               [](const std::string& word) { return parse_resizing(word); });
  members.read("pad", steps.pad);
  members.read("antialias", steps.antialias);
  members.refuse_others();
  return steps;
}

/// JSON's own conversion would drop a fraction, and wrap a negative number around.
template <class T>
T count_from(const Json& json) {
  if (!json.is_number_unsigned() ||
      json.get<std::uint64_t>() > static_cast<std::uint64_t>(std::numeric_limits<T>::max())) {
    fail<std::out_of_range>("expected a whole number from 0 to {}, found {}",
                            std::numeric_limits<T>::max(), text_of(json));
  }
  return json.get<T>();
}

Shape shape_from(const Json& json) {
  return transformed<Shape>(json.get_ref<const Json::array_t&>(),
                            [&](const Json& size) { return count_from<std::int64_t>(size); });
}

void set_limits(const Json& json, Options& options) {
  Limits& limits = options.limits;
  Members members(json);
  members.read("max_nesting", limits.max_nesting, count_from<int>);
  members.read("max_allocation", limits.max_allocation, count_from<std::size_t>);
  members.read("max_memory", limits.max_memory, count_from<std::size_t>);
  members.refuse_others();
}

template <class T>
T as_it_is(const Json& json) {
  return json.get<T>();
}

template <auto parse>
auto word_from(const Json& json) {
  return parse(json.get<std::string>());
}

template <auto member, auto parse>
void assign(const Json& json, Options& options) {
  options.*member = parse(json);
}

struct Option {
  /// How its value is written where there is only text.
  enum class Text : std::uint8_t { Word, Names, AsJson };

  std::string_view name;
  Text text;
  void (*set)(const Json&, Options&);
};

using enum Option::Text;

/// All of `Options` but `custom_ops`, which are code.
constexpr auto option_table = std::to_array<Option>({
    {"devices", Names, assign<&Options::devices, one_or_many<std::string>>},
    {"fallback", Word, assign<&Options::fallback, word_from<parse_fallback>>},
    {"precision", Word, assign<&Options::precision, word_from<parse_precision>>},
    {"threads", AsJson, assign<&Options::threads, count_from<int>>},
    {"outputs", Names, assign<&Options::outputs, one_or_many<std::string>>},
    {"shapes", AsJson, assign<&Options::shapes, by_name<Shape, shape_from>>},
    {"optimize", AsJson, assign<&Options::optimize, as_it_is<bool>>},
    {"options", AsJson,
     [](const Json& json, Options& options) {
       for (auto& [key, value] : by_name<std::string, setting_from>(json)) {
         options.options[key] = std::move(value);
       }
     }},
    {"limits", AsJson, set_limits},
    {"preprocess", AsJson,
     assign<&Options::preprocess, by_name<Preprocessing, preprocessing_from>>},
    {"disable", Names, assign<&Options::disable, one_or_many<std::string>>},
    {"keep_fp32", Names, assign<&Options::keep_fp32, one_or_many<std::string>>},
    {"keep_on_cpu", Names, assign<&Options::keep_on_cpu, one_or_many<std::string>>},
});

std::vector<std::string> split_at_commas(std::string_view text) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    letter == ',' ? parts.emplace_back() : parts.back() += letter;
  }
  return parts;
}

}  // namespace

void read_options(const Json& object, const std::vector<std::string>& others, Options& options) {
  Members members(object);
  for (const Option& option : option_table) {
    members.visit(std::string(option.name), [&](const Json& json) { option.set(json, options); });
  }
  for (const std::string& key : others) {
    members.allow(key);
  }
  members.refuse_others();
}

void set_option(const std::string& key, const std::string& text, Options& options) {
  const auto option = std::ranges::find(option_table, key, &Option::name);
  if (option == option_table.end()) {
    options.options[key] = text;
    return;
  }
  Json value = text;
  if (option->text == Names) {
    value = split_at_commas(text);
  } else if (option->text == AsJson) {
    value = Json::parse(text, nullptr, false);
    if (value.is_discarded()) {
      fail<InputError>("{}: expected a number, true, false or a JSON object, found '{}'", key,
                       text);
    }
  }
  read_options(Json::object({{key, value}}), {}, options);
}

}  // namespace offramp
