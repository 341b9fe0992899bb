// The one file that knows cpp-httplib.

#include "server/http/web_server.h"

#include <httplib.h>

#include "kernels/embedded.h"
#include "kernels/fail.h"
#include "proto/descriptor.h"
#include "server/http/api.h"
#include "server/http/metrics.h"
#include "server/log.h"

namespace gemmd {

std::span<const EmbeddedFile> dashboard_files();

namespace server::http {
namespace {

constexpr const char* kPlainText = "text/plain; charset=utf-8";
constexpr std::string_view kApiPrefix = "/api/";
// A scrape comes all day, so the states of a large cache's rows are counted seldom.
constexpr double kScrapeCoreShare = 0.005;

Reply page_file(std::string_view path) {
  static const std::map<std::string_view, const char*> types = {
      {"html", "text/html; charset=utf-8"},
      {"css", "text/css; charset=utf-8"},
      {"js", "text/javascript; charset=utf-8"},
      {"svg", "image/svg+xml"}};
  const std::string_view name = path == "/" ? "index.html" : path.substr(1);
  for (const EmbeddedFile& file : dashboard_files()) {
    if (file.name == name) {
      return {types.at(name.substr(name.rfind('.') + 1)), std::string(file.text)};
    }
  }
  fail(ErrorCode::kNotFound, "there is nothing at {}", path);
}

int http_status(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument:
    case ErrorCode::kUnsupported:
      return 400;
    case ErrorCode::kPermissionDenied:
      return 403;
    case ErrorCode::kNotFound:
      return 404;
    case ErrorCode::kUnavailable:
      return 503;
    default:
      return 500;
  }
}

// The library compresses a plain body at Brotli's slowest setting, but leaves a provider's alone.
void send_reply(Reply reply, httplib::Response& response) {
  response.status = reply.status;
  const auto body = std::make_shared<std::string>(std::move(reply.body));
  response.set_content_provider(
      body->size(), reply.type, [body](size_t offset, size_t length, httplib::DataSink& sink) {
        return offset < body->size() &&
               sink.write(body->data() + offset, std::min(length, body->size() - offset));
      });
}

}  // namespace

class WebServer::Parts {
 public:
  explicit Parts(Daemon& daemon) : daemon_(daemon), snapshots_(daemon.cache()) {
    server_.new_task_queue = [] { return new httplib::ThreadPool(8); };
    // A connection holds a thread for as long as it is open.
    server_.set_keep_alive_max_count(1);
    server_.set_keep_alive_timeout(1);
    server_.set_read_timeout(2);
    server_.set_tcp_nodelay(true);
    // The default is SO_REUSEPORT, with which two daemons would share a port and not know it.
    server_.set_socket_options([](int socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    });
    server_.set_default_headers(
        {{"Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'"},
         {"X-Content-Type-Options", "nosniff"},
         {"Cache-Control", "no-store"},
         {"Accept-Ranges", "none"},
         {"Allow", "GET, HEAD"}});
    server_.set_pre_routing_handler(
        [this](const httplib::Request& request, httplib::Response& response) {
          // The library would apply a Range header unchecked, and has no setting against it.
          const_cast<httplib::Request&>(request).ranges.clear();
          send_reply(reply_to(request), response);
          return httplib::Server::HandlerResponse::Handled;
        });
  }

  ~Parts() {
    if (thread_.joinable()) {
      server_.stop();
      thread_.join();
    }
  }

  std::string listen(Endpoint endpoint) {
    const std::lock_guard lock(mutex_);
    if (thread_.joinable()) {
      return url_;
    }
    bind(endpoint);
    is_private_ = is_loopback(endpoint.host);
    url_ = url_of(endpoint);
    thread_ = std::thread([this] {
      if (!server_.listen_after_bind()) {
        log(Level::kError, "the dashboard has stopped: {}", errno_text());
      }
      has_ended_ = true;
    });
    while (!server_.is_running() && !has_ended_) {  // Until then, stop() would do nothing.
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    log(Level::kInfo, "the dashboard is at {}{}", url_,
        is_private_ ? "" : fmt::format(", open to all who can reach {}", endpoint.host));
    return url_;
  }

  void set_ready(bool ready) { is_ready_ = ready; }

 private:
  void bind(Endpoint& endpoint) {
    errno = 0;
    int port = endpoint.port;
    if (port == 0) {
      port = server_.bind_to_any_port(endpoint.host);
    } else if (!server_.bind_to_port(endpoint.host, port)) {
      port = -1;
    }
    if (port < 0) {
      const bool is_from_bind = errno == EADDRINUSE || errno == EADDRNOTAVAIL || errno == EACCES ||
                                errno == EAFNOSUPPORT || errno == EPERM;
      fail(ErrorCode::kUnavailable, "cannot serve HTTP on port {} of {}: {}", endpoint.port,
           endpoint.host, is_from_bind ? errno_text() : "there is no such host");
    }
    endpoint.port = port;
  }

  Reply reply_to(const httplib::Request& request) {
    if (request.method != "GET" && request.method != "HEAD") {
      return error_reply(405, "the dashboard is read-only");
    }
    try {
      return route(request);
    } catch (const Error& error) {
      return error_reply(http_status(error.code()), error.what());
    } catch (const std::exception& error) {
      log(Level::kError, "cannot answer {}: {}", request.path, error.what());
      return error_reply(500, error.what());
    }
  }

  Reply route(const httplib::Request& request) {
    const std::string_view path = request.path;
    if (path == "/healthz") {
      return {kPlainText, "ok\n"};
    }
    if (path == "/readyz") {
      return is_ready_ ? Reply{kPlainText, "ok\n"} : Reply{kPlainText, "not serving\n", 503};
    }
    // Otherwise any web site could read all this, by pointing a name of its own at 127.0.0.1.
    if (const std::string host = request.get_header_value("Host");
        is_private_ && !host.empty() && !names_loopback(host)) {
      fail(ErrorCode::kPermissionDenied, "ask for localhost or a loopback address, not '{}'", host);
    }
    if (path == "/metrics") {
      return {"text/plain; version=0.0.4; charset=utf-8",
              metrics_text(daemon_, *snapshots_.current(kScrapeCoreShare))};
    }
    if (path.starts_with(kApiPrefix)) {
      const Daemon::Busy busy(daemon_);  // An open page keeps the daemon from exiting as idle.
      return api_reply(path.substr(kApiPrefix.size()), Parameters(request.params), daemon_,
                       snapshots_);
    }
    return page_file(path.empty() ? "/" : path);
  }

  Daemon& daemon_;
  Snapshots snapshots_;
  std::atomic<bool> is_ready_ = false;
  std::atomic<bool> has_ended_ = false;
  std::mutex mutex_;
  bool is_private_ = true;
  std::string url_;
  httplib::Server server_;
  std::thread thread_;
};

WebServer::WebServer(Daemon& daemon) : parts_(std::make_unique<Parts>(daemon)) {}
WebServer::~WebServer() = default;

std::string WebServer::listen(const Endpoint& endpoint) { return parts_->listen(endpoint); }
void WebServer::set_ready(bool ready) { parts_->set_ready(ready); }

}  // namespace server::http
}  // namespace gemmd
