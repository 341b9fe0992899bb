#pragma once

#include <string_view>

#include "client/readers/read_options.h"

namespace gemmd {

// The checked problem with the stated fields, and the rest from the options or by default. Values
// may be spelled as in words.h. Throws kUnsupported for a type that gemmd lacks.
Problem complete_problem(Fields stated, const ReadOptions& options, bool decimal_comma = false);

// The fields m, n and k of text that has the form MxNxK; none for any other text.
Fields shape_fields(std::string_view text);

}  // namespace gemmd
