
#include "offramp/error.hpp"
#include "platform/process.hpp"
#include "tools/cli/commands.hpp"

namespace offramp::cli {

void serve(std::vector<const char*> arguments) {
  // The empty entry is the current folder, whose files must not stand in for the package.
  constexpr const char* script = R"(
import importlib.util, runpy, sys
sys.path = [entry for entry in sys.path if entry]
if importlib.util.find_spec("offramp") is None:
    sys.exit("offramp: error: serve needs the Python package: pip install 'offramp[serve]'")
runpy.run_module("offramp", run_name="__main__"))";
  arguments.insert(arguments.begin(), {"python3", "-c", script});
  replace_process(std::move(arguments));
  throw Error("serve needs Python 3 on the PATH, with the package: pip install 'offramp[serve]'");
}

}  // namespace offramp::cli
