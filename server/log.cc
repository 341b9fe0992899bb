#include "server/log.h"

#include <spdlog/cfg/env.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>

namespace gemmd::server {

void start_log() {
  spdlog::set_default_logger(spdlog::stderr_color_mt("gemmd"));
  spdlog::set_pattern("%Y-%m-%d %T.%e %^%l%$ %v");
  spdlog::cfg::load_env_levels();
}

void write_log(Level level, const std::string& line) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  // A client's text must not pass for another line, or steer a terminal.
  std::string plain = line;
  std::ranges::replace_if(
      plain, [](unsigned char byte) { return byte < ' '; }, ' ');
  spdlog::log(kLevels.at(static_cast<size_t>(level)), "{}", plain);
}

}  // namespace gemmd::server
