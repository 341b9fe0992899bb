#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace gemmd {

// A kernel family and its settings. A vendor's family with no settings is that library's default.
struct Config {
  std::string family;
  std::map<std::string, int64_t, std::less<>> settings = {};

  // Throws an Error if there is no such setting.
  int64_t at(std::string_view name) const;

  bool operator==(const Config&) const = default;
  auto operator<=>(const Config&) const = default;
};

// "hopper stages=4 tile_m=128 tile_n=256".
std::string to_string(const Config& config);

// The reverse. Names are of [a-z0-9_] and values are integers; anything else throws an Error.
Config parse_config(std::string_view text);

}  // namespace gemmd
