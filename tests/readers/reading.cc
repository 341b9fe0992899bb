#include "tests/readers/reading.h"

#include <sstream>

#include "gemmd/error.h"

namespace gemmd {
namespace {

ProblemSet set_of(const std::string& input, const std::string& text, const ReadOptions& options) {
  std::istringstream stream(text);
  return read_inputs({input}, options, stream);
}

std::string refusal_of(const std::string& input, const std::string& text,
                       const ReadOptions& options) {
  try {
    set_of(input, text, options);
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::kInvalidArgument) << error.what();
    return error.what();
  }
  return "";
}

}  // namespace

std::string repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) {
    all += text;
  }
  return all;
}

ProblemSet set_of_text(const std::string& text, const ReadOptions& options) {
  return set_of("-", text, options);
}

ProblemSet set_of_path(const std::string& path, const ReadOptions& options) {
  return set_of(path, "", options);
}

std::vector<std::string> listed(const ProblemSet& set) {
  std::vector<std::string> lines;
  for (const SetEntry& entry : set.entries()) {
    lines.push_back(to_string(entry.problem) +
                    (entry.calls == 1 ? "" : " *" + std::to_string(entry.calls)));
  }
  return lines;
}

std::string refusal_of_text(const std::string& text, const ReadOptions& options) {
  return refusal_of("-", text, options);
}

std::string refusal_of_path(const std::string& path, const ReadOptions& options) {
  return refusal_of(path, "", options);
}

}  // namespace gemmd
