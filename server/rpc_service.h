#pragma once

#include <memory>

#include "server/access.h"

namespace grpc {
class Service;
}

namespace gemmd::server {

class Daemon;
class StreamWaits;

namespace http {
class WebServer;
}

// The calls of gemmd.proto, as one kind of caller may make them.
std::unique_ptr<grpc::Service> make_service(Daemon& daemon, http::WebServer& web, Caller caller,
                                            StreamWaits& waits);

}  // namespace gemmd::server
