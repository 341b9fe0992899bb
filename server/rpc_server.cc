#include "server/rpc_server.h"

#include <absl/synchronization/mutex.h>
#include <fcntl.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <climits>
#include <future>

#include "kernels/fail.h"
#include "kernels/stated_limits.h"
#include "server/rpc_connections.h"
#include "server/stream_waits.h"

namespace gemmd::server {

// It is given no port, so it has only the connections that it adopts.
class RpcServer::Entrance {
 public:
  Entrance(Daemon& daemon, http::WebServer& web, Caller caller)
      : service_(make_service(daemon, web, caller, waits_)) {
    constexpr int kStreamWindowBytes = 4 << 20;
    grpc::ServerBuilder builder;
    builder.RegisterService(service_.get());
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    // A Unix socket needs no probing, and an idle libgemmd has no thread that would answer it.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kStreamWindowBytes);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, INT_MAX);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    // With fewer, a thread is made and ended for many calls.
    builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 8);
    server_ = builder.BuildAndStart();
    if (!server_) {
      fail(ErrorCode::kInternal, "cannot start the gRPC server");
    }
    server_->GetHealthCheckService()->SetServingStatus("gemmd.v1.Gemmd", true);
  }

  // The calls have ended by now, and the time is for their last replies to leave.
  ~Entrance() {
    const auto shutdown = std::async(std::launch::async, [this] {
      server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(100));
    });
    if (shutdown.wait_for(std::chrono::seconds(1)) == std::future_status::timeout) {
      connections_.cut_all();
    }
  }

  void end_stalls(double patience_s) {
    waits_.cancel_overdue(patience_s);
    connections_.cut_stalled(patience_s);
  }

  void adopt(Descriptor& connection) {
    connections_.add(connection.get());
    fcntl(connection.get(), F_SETFL, O_NONBLOCK);
    grpc::AddInsecureChannelFromFd(server_.get(), connection.release());
  }

 private:
  StreamWaits waits_;
  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::Server> server_;
  RpcConnections connections_;
};

RpcServer::RpcServer(Daemon& daemon, http::WebServer& web, bool has_guests) {
  // Debian builds Abseil with this debugging aid on, which slows every lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  owners_ = std::make_unique<Entrance>(daemon, web, Caller::kOwner);
  if (has_guests) {
    guests_ = std::make_unique<Entrance>(daemon, web, Caller::kGuest);
  }
}

RpcServer::~RpcServer() = default;

void RpcServer::end_stalls(double patience_s) {
  owners_->end_stalls(patience_s);
  if (guests_) {
    guests_->end_stalls(patience_s);
  }
}

void RpcServer::adopt(Descriptor& connection, Caller caller) {
  (caller == Caller::kOwner ? owners_ : guests_)->adopt(connection);
}

}  // namespace gemmd::server
