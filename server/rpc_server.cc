#include "server/rpc_server.h"

#include <absl/synchronization/mutex.h>
#include <fcntl.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <climits>

#include "kernels/fail.h"
#include "kernels/stated_limits.h"
#include "server/rpc_connections.h"

namespace gemmd::server {

// It is given no port, so it has only the connections that it adopts.
class RpcServer::Entrance {
 public:
  explicit Entrance(std::unique_ptr<grpc::Service> service) : service_(std::move(service)) {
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
    server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(100));
  }

  void adopt(Descriptor& connection) {
    connections_.add(connection.get());
    fcntl(connection.get(), F_SETFL, O_NONBLOCK);
    grpc::AddInsecureChannelFromFd(server_.get(), connection.release());
  }

 private:
  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::Server> server_;
  RpcConnections connections_;
};

RpcServer::RpcServer(Daemon& daemon, http::WebServer& web, bool has_guests) {
  // Debian builds Abseil with this debugging aid on, which slows every lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  owners_ = std::make_unique<Entrance>(make_service(daemon, web, Caller::kOwner));
  if (has_guests) {
    guests_ = std::make_unique<Entrance>(make_service(daemon, web, Caller::kGuest));
  }
}

RpcServer::~RpcServer() = default;

void RpcServer::adopt(Descriptor& connection, Caller caller) {
  (caller == Caller::kOwner ? owners_ : guests_)->adopt(connection);
}

}  // namespace gemmd::server
