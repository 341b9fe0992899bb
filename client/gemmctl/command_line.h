#pragma once

#include <optional>

#include "client/gemmctl/request.h"

namespace gemmd {

// Nothing if it has printed the help or the version instead. Throws an Error for bad usage.
std::optional<Request> parse_command_line(int argc, const char* const* argv);

}  // namespace gemmd
