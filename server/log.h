#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

namespace gemmd::server {

enum class Level { kDebug, kInfo, kWarning, kError };

// Logs to standard error from now on. SPDLOG_LEVEL chooses how much.
void start_log(bool as_json);

bool logs_json();

void write_log(Level level, const std::string& line);

template <class... Args>
void log(Level level, fmt::format_string<Args...> format, Args&&... args) {
  write_log(level, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace gemmd::server
