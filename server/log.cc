#include "server/log.h"

#include <spdlog/cfg/env.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <nlohmann/json.hpp>

namespace gemmd::server {
namespace {

std::atomic<bool> is_json_log = false;

}  // namespace

void start_log(bool as_json) {
  is_json_log = as_json;
  spdlog::set_default_logger(spdlog::stderr_color_mt("gemmd"));
  if (as_json) {
    spdlog::set_pattern(R"({"time":"%Y-%m-%dT%T.%eZ","level":"%l","message":%v})",
                        spdlog::pattern_time_type::utc);
  } else {
    spdlog::set_pattern("%Y-%m-%d %T.%e %^%l%$ %v");
  }
  spdlog::cfg::load_env_levels();
}

bool logs_json() { return is_json_log; }

void write_log(Level level, const std::string& line) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  // A client's text must not pass for another line, or steer a terminal.
  std::string plain = line;
  std::ranges::replace_if(
      plain, [](unsigned char byte) { return byte < ' '; }, ' ');
  if (is_json_log) {
    plain = nlohmann::json(line).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  }
  spdlog::log(kLevels.at(static_cast<size_t>(level)), "{}", plain);
}

}  // namespace gemmd::server
