#include "formats/tflite/state.hpp"

#include <set>

#include "tensor/convert.hpp"
#include "tensor/storage.hpp"

namespace offramp::tflite {
namespace {

bool is_builtin(const Operator& op, std::string_view type) {
  return !op.is_custom && op.type == type;
}

/// Calls `visit(handle, value)` for each assignment. The handle is null unless the subgraph itself
/// makes it.
template <class Visit>
void for_each_assignment(const Subgraph& graph, const Visit& visit) {
  std::map<int, const Operator*> handles;
  for (const Operator& op : graph.operators) {
    if (is_builtin(op, "VAR_HANDLE") && !op.outputs.empty()) {
      handles[op.outputs[0]] = &op;
    } else if (is_builtin(op, "ASSIGN_VARIABLE") && op.inputs.size() == 2 &&
               op.inputs[1] != absent) {
      visit(handles[op.inputs[0]], graph.tensors[op.inputs[1]]);
    }
  }
}

/// The subgraphs that a run may enter, and those that only set the model up.
struct Reach {
  std::set<int> run;
  std::set<int> once;
};

Reach reach_of(const Model& model) {
  Reach reach{{model.entry}, {}};
  for (std::vector<int> pending = {model.entry}; !pending.empty();) {
    const Subgraph& graph = *model.subgraphs[pending.back()];
    pending.pop_back();
    for (const Operator& op : graph.operators) {
      for (const int callee : op.subgraphs) {
        if (is_builtin(op, "CALL_ONCE")) {
          reach.once.insert(callee);
        } else if (reach.run.insert(callee).second) {
          pending.push_back(callee);
        }
      }
    }
  }
  return reach;
}

}  // namespace

Tensor first_value(const TensorDef& tensor) {
  if (!tensor.is_variable) {
    return tensor.data;
  }
  const bool has_zero_point = tensor.quantization && tensor.quantization->scale.rank() == 0;
  return broadcast_view(has_zero_point ? cast(tensor.quantization->zero_point, tensor.dtype)
                                       : Tensor(tensor.dtype, {}),
                        tensor.shape);
}

std::string variable_key(const Operator& handle) {
  const auto& container = std::get<std::string>(handle.options.at("container"));
  const auto& name = std::get<std::string>(handle.options.at("shared_name"));
  return container.empty() ? name : container + "/" + name;
}

std::vector<State> states_of(const Model& model) {
  const Reach reach = reach_of(model);
  std::set<std::string> assigned;
  bool may_assign_any = false;
  for (const int subgraph : reach.run) {
    for_each_assignment(*model.subgraphs[subgraph], [&](const Operator* handle, const TensorDef&) {
      may_assign_any = may_assign_any || handle == nullptr;
      if (handle != nullptr) {
        assigned.insert(variable_key(*handle));
      }
    });
  }
  std::vector<State> states;
  std::set<std::string> listed;
  for (const int subgraph : reach.once) {
    for_each_assignment(*model.subgraphs[subgraph],
                        [&](const Operator* handle, const TensorDef& value) {
                          const std::string key = handle == nullptr ? "" : variable_key(*handle);
                          if (handle != nullptr && (may_assign_any || assigned.contains(key)) &&
                              listed.insert(key).second) {
                            states.push_back({key, &value, absent, key});
                          }
                        });
  }
  const std::vector<TensorDef>& tensors = model.main().tensors;
  for (int i = 0; i < std::ssize(tensors); ++i) {
    if (tensors[i].is_variable) {
      states.push_back({tensors[i].name, &tensors[i], i});
    }
  }
  return states;
}

}  // namespace offramp::tflite
