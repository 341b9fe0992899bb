#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "server/http/endpoint.h"

namespace gemmd::server::http {

struct Request {
  std::string method;
  std::string path;
  std::string host;  // The header.
  std::multimap<std::string, std::string> parameters;
};

struct Reply {
  std::string type;
  std::string body;
  int status = 200;
};

// Answers HTTP, one request to a connection, within the stated limits, until it is destroyed.
class HttpListener {
 public:
  // Is called on many threads at once.
  using Handler = std::function<Reply(const Request&)>;

  // Throws kUnavailable.
  HttpListener(const Endpoint& endpoint, Handler handler);
  ~HttpListener();

  // With the port that it got.
  const Endpoint& endpoint() const;

 private:
  class Server;
  std::unique_ptr<Server> server_;
};

}  // namespace gemmd::server::http
