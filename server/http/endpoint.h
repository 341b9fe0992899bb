#pragma once

#include <string>
#include <string_view>

namespace gemmd::server::http {

struct Endpoint {
  std::string host = "127.0.0.1";  // An IPv6 address has no brackets.
  int port = 0;                    // 0 is any that is free.
};

// "PORT", "HOST:PORT" or "[IPV6]:PORT". Throws kInvalidArgument.
Endpoint parse_endpoint(std::string_view text);

// Where a browser on this machine finds it.
std::string url_of(const Endpoint& endpoint);

bool is_loopback(const std::string& host);

// Whether a Host header, with or without its port, is a loopback address or localhost.
bool names_loopback(std::string_view header);

}  // namespace gemmd::server::http
