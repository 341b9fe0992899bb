#pragma once

#include <memory>

#include "proto/descriptor.h"

namespace gemmd::server {

class Daemon;

namespace http {
class WebServer;
}

// Serves gemmd.v1.Gemmd, reflection and the health service until it is destroyed.
class RpcServer {
 public:
  RpcServer(Daemon& daemon, http::WebServer& web);
  ~RpcServer();

  // gRPC tells nothing of a peer's credentials, so the daemon accepts connections for it.
  void adopt(Descriptor connection);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace gemmd::server
