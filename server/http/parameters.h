#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace gemmd::server::http {

// A request's query string. One that is empty counts as absent. Bad ones throw kInvalidArgument.
class Parameters {
 public:
  explicit Parameters(std::multimap<std::string, std::string> values)
      : values_(std::move(values)) {}

  void allow_only(std::span<const std::string_view> names) const;

  std::string text(const std::string& name) const;
  std::string required(const std::string& name) const;
  int64_t number(const std::string& name, int64_t fallback, int64_t least, int64_t most) const;

  // The value's place among the choices; 0 if it is absent.
  size_t choice(const std::string& name, std::span<const std::string_view> choices) const;

 private:
  std::multimap<std::string, std::string> values_;
};

}  // namespace gemmd::server::http
