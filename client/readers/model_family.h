#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/readers/json_value.h"
#include "client/readers/linear_layer.h"

namespace gemmd {

// The linear layers of a Hugging Face config's text model, by the table in model_families.json.
// Nothing if the table lacks its model_type.
std::optional<std::vector<LinearLayer>> family_layers(const JsonValue& config,
                                                      const ReadOptions& options, ProblemSet& set);

}  // namespace gemmd
