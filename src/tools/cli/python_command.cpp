#include <string>

#include "offramp/error.hpp"
#include "platform/process.hpp"
#include "tools/cli/commands.hpp"

namespace offramp::cli {

void run_python_command(std::vector<const char*> arguments) {
  // The empty entry is the current folder, whose files must not stand in for the package.
  constexpr const char* script = R"(
import importlib.util, runpy, sys
sys.path = [entry for entry in sys.path if entry]
if importlib.util.find_spec("offramp") is None:
    extra = "text" if sys.argv[1] == "chat" else "serve"
    advice = f"pip install 'offramp[{extra}]'"
    sys.exit(f"offramp: error: {sys.argv[1]} needs the Python package: {advice}")
runpy.run_module("offramp", run_name="__main__"))";
  const std::string command = arguments.front();
  arguments.insert(arguments.begin(), {"python3", "-c", script});
  replace_process(std::move(arguments));
  throw Error(command + " needs Python 3 on the PATH, with the offramp package");
}

}  // namespace offramp::cli
