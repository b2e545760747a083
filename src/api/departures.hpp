#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "formats/document.hpp"

namespace offramp {

/// Tells whether a run's inputs suit the graph that a model was compiled as. Exporters give unlike
/// axes one name, and callers give vectors for scalars; such runs need another compilation.
class InputDeclarations {
 public:
  /// `graph` is the document as it imports with no departures.
  InputDeclarations(const formats::Document& document, const ir::Graph& graph);

  /// Throws an InputError for a name that is no input's.
  formats::Departures departures_of(const NamedValues& inputs) const;

  /// Whether ordinary runs may depart: it has defaults or scalars, or axes of one name whose sizes
  /// no node compares. This may import the document again.
  bool invites_departures(const formats::Document& document, formats::ImportOptions options) const;

 private:
  struct Axis {
    std::string input;
    std::size_t axis;
  };

  std::vector<std::string> required_;
  std::map<std::string, bool> has_default_;
  std::vector<std::string> scalars_;
  /// By name, for the names that several axes have.
  std::map<std::string, std::vector<Axis>> shared_axes_;
};

}  // namespace offramp
