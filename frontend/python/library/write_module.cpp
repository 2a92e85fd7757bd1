// Writes the module tilewright.kernels to the file that its argument names.
#include <fstream>
#include <iostream>
#include <map>
#include <set>
#include <sstream>

#include "library.h"

namespace tw::detail::python {
namespace {

constexpr const char* kHead =
    R"("""The kernel library. A function takes its output first, and queues its work on the arrays' current stream.

The build writes this file from the C++ functions.
"""

from typing import Any, Literal, TypedDict, Unpack

from . import _core
from ._arrays import Array

_functions = _core.library()
)";

void write_function(std::ostream& out, const Signature& function) {
  std::string parameters, arguments;
  size_t count = 0;
  const std::string name = function.name(), &text = function.declaration;
  std::istringstream words(text.substr(name.size() + 1, text.size() - name.size() - 2));
  for (std::string word; std::getline(words >> std::ws, word, ',');) {
    const size_t equals = word.find('=');
    parameters += word.substr(0, equals) + ": " + function.types.at(count++);
    parameters += equals == std::string::npos ? ", " : " = " + word.substr(equals + 1) + ", ";
    arguments += word.substr(0, equals) + ", ";
  }
  std::map<std::string, std::string> keywords = {{"device", "str"}};
  for (const auto& fields : std::span(function.fields).subspan(count)) {
    if (fields.empty()) throw std::logic_error(name + " has a parameter with no name in its declaration");
    keywords.insert(fields.begin(), fields.end());
  }

  const std::string type = "_" + name + "_keywords";
  out << "\n\nclass " << type << "(TypedDict, total=False):\n";
  for (const auto& [name, annotation] : keywords) out << "    " << name << ": " << annotation << "\n";
  out << "\n\ndef " << name << "(" << parameters << "**keywords: Unpack[" << type << "]) -> "
      << (function.has_result ? "int" : "None") << ":\n    \"\"\"" << function.summary << "\"\"\"\n    "
      << (function.has_result ? "return " : "") << "_functions[\"" << name << "\"](" << arguments << "**keywords)\n";
}

}  // namespace
}  // namespace tw::detail::python

int main(int, char** argv) try {
  std::ofstream out(argv[1]);
  out << tw::detail::python::kHead;
  std::set<std::string> written;
  for (const tw::detail::python::Signature& function : tw::detail::python::library().signatures)
    if (written.insert(function.name()).second) tw::detail::python::write_function(out, function);
  return out.flush() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
