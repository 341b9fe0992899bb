#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "client/readers/inputs.h"

namespace gemmd {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using ::testing::UnorderedElementsAre;

std::string repeated(const std::string& text, int times);

// The set of `text` as standard input, and that of a path.
ProblemSet set_of_text(const std::string& text, const ReadOptions& options = {});
ProblemSet set_of_path(const std::string& path, const ReadOptions& options = {});

// Each entry as "16x64x32 TN bf16 bias", with " *3" after it if it has other than one call.
std::vector<std::string> listed(const ProblemSet& set);

// The message of the kInvalidArgument that reading throws; empty if it throws none.
std::string refusal_of_text(const std::string& text, const ReadOptions& options = {});
std::string refusal_of_path(const std::string& path, const ReadOptions& options = {});

}  // namespace gemmd
