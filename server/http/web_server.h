#pragma once

#include <memory>
#include <string>

#include "server/daemon.h"
#include "server/http/endpoint.h"

namespace gemmd::server::http {

// The dashboard, its API, the metrics and the probes. All of it is read-only. Thread-safe.
class WebServer {
 public:
  explicit WebServer(Daemon& daemon);
  ~WebServer();

  // Starts to listen there, unless it listens somewhere already, and returns the dashboard's URL.
  // Throws kUnavailable.
  std::string listen(const Endpoint& endpoint = {});

  // What /readyz says.
  void set_ready(bool ready);

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace gemmd::server::http
